"""Runs one collector as a child of the daemon, and prints its evidence as JSON.

The arguments are the collector's module and function, and its Subject as JSON.
"""

import sys
from importlib import import_module

from ..model import codec
from ..model.evidence import Subject

module, function, subject = sys.argv[1:]
collect = getattr(import_module(module), function)
print(codec.dumps(collect(codec.parse(Subject, subject))))
