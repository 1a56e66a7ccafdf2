"""Lets pytest run named groups of tests, and leave out the tests that passed on the same files.

A group is the tests that share a guest, and "host" is those that need none.
"""

import hashlib
import re
import subprocess
from functools import cache
from pathlib import Path

import pytest

from .vm.images import CACHE

PROJECT = Path(__file__).parents[2]
HOST = "host"
_SIBLING = re.compile(r"^from \.(test_\w+) import", re.MULTILINE)
# No guest test reads these, nor another test's file unless it imports that.
_NOT_FOR_GUESTS = re.compile(r"docs/|bench/|[^/]*\.md$|tests/(.*/)?test_\w+\.py$")


def group_of(item):
    marker = item.get_closest_marker("xdist_group")
    return marker.args[0] if marker else HOST


def pytest_addoption(parser):
    parser.addoption("--groups", metavar="A,B", default="", help="run only these groups")
    parser.addoption("--resume", action="store_true", help="skip what passed on the same files")
    parser.addoption("--passes", metavar="DIR", default=CACHE / "passed", type=Path)


def pytest_configure(config):
    if config.getoption("resume"):
        config.pluginmanager.register(_Passes(config))


def pytest_collection_modifyitems(config, items):
    if wanted := set(filter(None, config.getoption("groups").split(","))):
        known = set(map(group_of, items))
        if unknown := wanted - known:
            message = (
                f"no group is called {min(unknown)!r}. Choose from: {', '.join(sorted(known))}"
            )
            raise pytest.UsageError(message)
        _keep(config, items, lambda item: group_of(item) in wanted)


def _keep(config, items, is_wanted):
    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


class _Passes:
    """Notes each test as it passes, in a file that is named by all that the test depends on."""

    def __init__(self, config):
        self._root, self._directory = config.rootpath, config.getoption("passes")
        self._is_worker, self._passed = hasattr(config, "workerinput"), set()
        self._digest_of = cache(self._digest_of)
        listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        names = subprocess.check_output(listing, cwd=self._root, text=True).split("\0")
        # Read now, so that an edit during the run cannot be taken to have passed.
        paths = {name: self._root / name for name in sorted(names)}
        self._files = {name: path.read_bytes() for name, path in paths.items() if path.is_file()}

    def _digest_of(self, module):
        digest = hashlib.sha256()
        own = self._with_imported(module) if module.startswith("tests/vm/") else None
        for name, content in self._files.items():
            if own is None or name in own or not _NOT_FOR_GUESTS.match(name):
                digest.update(b"%b\0%d\0%b" % (name.encode(), len(content), content))
        return digest.hexdigest()[:16]

    def _with_imported(self, module):
        siblings = _SIBLING.findall(self._files[module].decode())
        return {module}.union(*(self._with_imported(f"tests/vm/{it}.py") for it in siblings))

    def _file(self, test):
        return self._directory / self._digest_of(test.partition("::")[0])

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config, items):
        files = filter(Path.exists, {self._file(item.nodeid) for item in items})
        passed = {(file, line) for file in files for line in file.read_text().split("\n")}
        _keep(config, items, lambda it: (self._file(it.nodeid), _plain(it.nodeid)) not in passed)

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and report.passed:
            self._passed.add(report.nodeid)
        has_passed = report.when == "teardown" and report.passed and report.nodeid in self._passed
        if has_passed and not self._is_worker:
            self._directory.mkdir(parents=True, exist_ok=True)
            with self._file(report.nodeid).open("a") as file:
                print(_plain(report.nodeid), file=file)

    def pytest_sessionfinish(self, session):
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.OK


def _plain(test):
    """Takes off the group's name, which xdist adds."""
    return re.sub(r"@[^@\]]*$", "", test)
