"""Records through tracefs: with drm_trace where a kernel carries it, or stock tracepoints."""
