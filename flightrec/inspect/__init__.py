"""Explains files from any machine, for `flightrec inspect` and for reports."""
