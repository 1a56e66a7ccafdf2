"""Samples INSTDONE live. This is the only part of flightrec that wakes a GPU or reads its BAR."""
