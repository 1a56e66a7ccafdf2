"""Says where the user's copies of the built logger and of Mesa's genxml are kept."""

import os
from pathlib import Path


def cache_directory() -> Path:
    # The XDG specification has a relative path ignored.
    base = os.environ.get("XDG_CACHE_HOME", "")
    return Path(base if os.path.isabs(base) else os.path.expanduser("~/.cache")) / "flightrec"
