"""Records buffers, jobs and frames, with their owners and times, without debug strings."""
