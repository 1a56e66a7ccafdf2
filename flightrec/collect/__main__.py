"""Runs one collector as a child of the daemon, which can abandon it.

Arguments: the collector's module and function, and its arguments as JSON.
"""

import json
import sys
from importlib import import_module

from ..model.evidence import OverdueError

module, function, arguments = sys.argv[1:]
collector = getattr(import_module(f"{__package__}.{module}"), function)
try:
    evidence, is_overdue = collector(**json.loads(arguments)), False
except OverdueError as error:
    evidence, is_overdue = error.evidence, True
json.dump({"evidence": vars(evidence), "is_overdue": is_overdue}, sys.stdout)
