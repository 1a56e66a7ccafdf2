"""Turns signals into stored incidents. steps.py has the order in which evidence is saved."""
