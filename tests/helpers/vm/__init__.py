"""Boots stock Debian kernels in QEMU, for the tests, the benchmarks and the demo."""
