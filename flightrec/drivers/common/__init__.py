"""Defines what a driver's file can say, and holds what several drivers share."""
