"""Builds what the named kernels' guests need, side by side. With no names, all x86-64 ones."""

import argparse
from concurrent.futures import ThreadPoolExecutor

from . import payload
from .kernels import KERNELS


def build(name):
    KERNELS[name].build()
    payload.build(KERNELS[name])


parser = argparse.ArgumentParser(prog="python -m tests.helpers.vm", description=__doc__)
parser.add_argument("names", nargs="*", metavar="KERNEL", help=", ".join(KERNELS))
names = parser.parse_args().names or [n for n in KERNELS if KERNELS[n].image.arch == "amd64"]
if unknown := set(names) - set(KERNELS):
    parser.error(f"no kernel is called {min(unknown)}. Choose from: {', '.join(KERNELS)}")
with ThreadPoolExecutor() as pool:
    list(pool.map(build, names))
