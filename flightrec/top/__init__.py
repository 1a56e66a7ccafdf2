"""`flightrec top`. The sampler runs as the daemon's child, and the rest as the user."""
