"""Turns a copy of the eBPF rings back into the lines that dmesg would have shown."""
