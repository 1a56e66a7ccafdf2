"""What an incident's crash dumps say. They are read when a report is made, and not while the
evidence is saved, so a capture that the power button cut short has a summary too."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE

from ..inspect.dumps import recognition
from ..model import Json
from ..units import KIB

SECONDS = 60

_HEAD_BYTES = 64 * KIB


def summary_of(path: Path) -> Json:
    """What flightrec.inspect.dumps prints: a `failure`, or `incident`, `headlines` and `text`.

    It is empty if the dump is of a kind that flightrec does not read.
    """
    with path.open("rb", buffering=0) as file:
        if not recognition.has_dump(file.read(_HEAD_BYTES)):
            return {}
        file.seek(0)
        with subprocess.Popen(
            [sys.executable, "-m", "flightrec.inspect.dumps"],
            cwd=Path(__file__).parents[2],
            stdin=file,
            stdout=PIPE,
            stderr=DEVNULL,
            process_group=0,
        ) as child:
            try:
                return dict(json.loads(child.communicate(timeout=SECONDS)[0]))
            except subprocess.TimeoutExpired:
                return {"failure": f"no answer within {SECONDS} s"}
            except ValueError:
                return {"failure": f"its reader ended with status {child.returncode}"}
            finally:
                if child.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(child.pid, signal.SIGKILL)
