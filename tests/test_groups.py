"""`make test-all` runs the groups that are named, and carries on where it stopped."""

import re
import subprocess
import sys

import pytest

from .helpers.groups import PROJECT

GUEST_TESTS = """
import os, pytest
@pytest.mark.xdist_group("a guest")
def test_first(): pass
@pytest.mark.xdist_group("a guest")
def test_second(): assert not os.path.exists("../broken")
"""


@pytest.fixture
def project(tmp_path):
    root = tmp_path / "project"
    (root / "tests/vm").mkdir(parents=True)
    (root / "tests/vm/test_guest.py").write_text(GUEST_TESTS)
    (root / "tests/test_host.py").write_text("def test_host(): pass")
    (root / ".gitignore").write_text("__pycache__")
    subprocess.run(["git", "init", "-q", root], check=True)
    return root


def run(project, *options):
    plugin = (
        f"import sys, pytest; sys.path.append({str(PROJECT)!r}); import tests.helpers.groups as g"
    )
    program = f"{plugin}; sys.exit(pytest.main(sys.argv[1:], [g]))"
    command = [sys.executable, "-I", "-c", program, "-v", "-pno:cacheprovider", "--rootdir=."]
    command += ["--import-mode=importlib", "--resume", "--passes=../passed", *options]
    result = subprocess.run(command, cwd=project, capture_output=True, text=True)
    return result.returncode, set(re.findall(r"::test_(\w+)", result.stdout)), result.stderr


def test_only_what_has_not_passed_on_these_files_runs(project):
    (broken := project.with_name("broken")).touch()
    assert run(project, "--groups=a guest")[:2] == (1, {"first", "second"})
    broken.unlink()
    assert run(project)[:2] == (0, {"second", "host"})
    assert run(project)[:2] == (0, set())

    (project / "README.md").write_text("a guest never reads this")
    assert run(project)[:2] == (0, {"host"})
    (project / "source.py").write_text("changed = True")
    assert run(project)[:2] == (0, {"first", "second", "host"})


def test_a_wrong_name_lists_the_groups(project):
    status, _, complaint = run(project, "--groups=gest")

    assert status == pytest.ExitCode.USAGE_ERROR
    assert "Choose from: a guest, host" in complaint
