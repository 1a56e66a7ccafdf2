"""The preload's files form layers, as the symbols of their compiled objects show."""

import graphlib
import subprocess

import pytest

from ...helpers.intel.logger import PRELOAD, PROJECT


def symbols(path, which):
    listing = subprocess.check_output(["nm", "--extern-only", "-P", which, path], text=True)
    return {line.split()[0] for line in listing.splitlines()}


def files_used_by_each(sources, directory):
    # A file that calls into a higher layer lacks the declaration, so it does not compile.
    flags = ["-c", "-fPIC", "-Werror=implicit-function-declaration", f"-I{PROJECT / 'include'}"]
    subprocess.run(["gcc", *flags, *sources], cwd=directory, check=True)
    objects = {source.name: directory / f"{source.stem}.o" for source in sources}
    homes = {s: name for name, path in objects.items() for s in symbols(path, "--defined-only")}
    return {
        name: {homes[symbol] for symbol in symbols(path, "--undefined-only") & homes.keys()}
        for name, path in objects.items()
    }


def test_no_files_use_each_other_in_a_circle(tmp_path):
    uses = files_used_by_each(list(PRELOAD.glob("*.[cS]")), tmp_path)

    assert "writer.c" in uses["buffers.c"]
    graphlib.TopologicalSorter(uses).prepare()


def test_a_circle_through_a_variable_would_be_found(tmp_path):
    (tmp_path / "a.c").write_text("int b(void); int count; int a(void) { return b(); }")
    (tmp_path / "b.c").write_text("extern int count; int b(void) { return count; }")

    uses = files_used_by_each(list(tmp_path.glob("*.c")), tmp_path)

    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(uses).prepare()
