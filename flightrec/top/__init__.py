"""Implements `flightrec top`. The sampler runs as the daemon's child, the rest as the user."""
