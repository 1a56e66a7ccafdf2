"""Records by raising drm.debug, and keeps the flood in a ring of its own."""
