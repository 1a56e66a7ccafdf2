"""Records from the GPU driver's first line, with a loader in the initramfs."""
