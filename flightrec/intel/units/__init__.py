"""Live sampling of INSTDONE. The only part of flightrec that wakes a GPU or reads its BAR."""
