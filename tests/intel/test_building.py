"""The preload is built on first use."""

import re
import subprocess

import pytest

from ..helpers.intel.logger import Log, Logger
from ..helpers.intel.rig import TIMEOUT


@pytest.mark.parametrize("compiler", ["no-such-cc", "cc -nostdinc"])
def test_a_failed_build_says_what_to_install(logger, compiler):
    logger.run("true", status=1, CC=compiler)

    assert "apt install gcc libc6-dev" in logger.stderr
    assert not logger.path.exists()


def test_two_builds_at_once_into_a_cache_that_ld_preload_cannot_name(rig, tmp_path, raw):
    cache = tmp_path / "my cache:1"
    loggers = [Logger(rig, tmp_path / name) for name in "ab"]
    processes = []
    for logger in loggers:
        logger.directory.mkdir()
        processes.append(logger.start(raw, "chain", XDG_CACHE_HOME=cache, CC="cc -Werror"))

    assert [process.communicate(timeout=TIMEOUT) for process in processes] == [("", "")] * 2
    assert [len(Log(logger.path).batches) for logger in loggers] == [1, 1]
    (library,) = (cache / "flightrec").iterdir()
    symbols = subprocess.check_output(["nm", "-Dj", "--defined-only", library], text=True).split()
    others = {name for name in symbols if not re.match("e?gl[A-Z]", name)}
    assert others == {"dlsym", "ioctl", "flightrec_intel_interface"}
