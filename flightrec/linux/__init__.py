"""Reads and sets what Linux offers through sysfs, /proc, /dev/kmsg and system calls."""
