"""Holds the parts of the daemon that all captures share."""

from dataclasses import dataclass

from ..recorder import Recorder
from ..tasks import Tasks
from .announcer import Announcer
from .collectors import Collectors
from .housekeeping import Housekeeping
from .kernel_dumps import KernelDumps
from .records import Records
from .recoveries import Recoveries
from .storage import Storage


@dataclass(frozen=True)
class Context:
    recorder: Recorder
    tasks: Tasks
    storage: Storage
    records: Records
    housekeeping: Housekeeping
    dumps: KernelDumps
    collectors: Collectors
    announcer: Announcer
    recoveries: Recoveries
