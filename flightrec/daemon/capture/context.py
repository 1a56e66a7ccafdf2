"""Holds the parts of the daemon that all captures share."""

from dataclasses import dataclass, field

import trio

from ..recorder import Recorder
from .announcer import Announcer
from .collectors import Collectors
from .kernel_dumps import KernelDumps
from .recoveries import Recoveries
from .storage import Storage


@dataclass(frozen=True)
class Context:
    recorder: Recorder
    storage: Storage
    dumps: KernelDumps
    collectors: Collectors
    announcer: Announcer
    recoveries: Recoveries
    # Set when the daemon is told to stop. Captures then wait for nothing that they can do without.
    stopping: trio.Event = field(default_factory=trio.Event)
