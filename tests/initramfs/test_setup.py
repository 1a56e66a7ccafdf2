"""What enabling writes, and what the loader makes of a bad plan. Guests boot the real images."""

import subprocess
from pathlib import Path

import pytest

from flightrec import config
from flightrec.errors import FlightrecError
from flightrec.initramfs import generators, plan, setup

# Debian has no mkinitcpio. This runs a hook as that does, and notes the functions that it calls.
MKINITCPIO = r"""#!/bin/bash
echo ran >> ROOT/runs
for function in add_binary add_file add_module add_runscript add_symlink; do
    eval "$function() { echo $function \"\$@\"; }"
done
HOOKS=(base udev)
[ -e ROOT/ignores-drop-ins ] || for file in ROOT/etc/mkinitcpio.conf.d/*; do . $file; done
hook=ROOT/etc/initcpio/install/${HOOKS[-1]}
[ ! -e $hook ] || . <(sed s,/var/lib,ROOT/var/lib, $hook)
BUILDROOT=ROOT/image
! type build &> /dev/null || build > ROOT/calls
[ ! -e ROOT/fails ]
"""


@pytest.fixture(scope="module")
def state_dir(tmp_path_factory):
    """Shared, so that the probes are compiled once."""
    return tmp_path_factory.mktemp("state")


@pytest.fixture
def root(tmp_path, monkeypatch, state_dir):
    def moved(path):
        return tmp_path / path.relative_to("/")

    (tmp_path / "mkinitcpio").write_text(MKINITCPIO.replace("ROOT/", f"{tmp_path}/"))
    (tmp_path / "mkinitcpio").chmod(0o755)
    (tmp_path / "toml").write_text(f'state_dir = "{state_dir}"\n')
    rooted = [
        it._replace(hooks={name: moved(path) for name, path in it.hooks.items()})
        for it in generators.GENERATORS
    ]
    monkeypatch.setattr(generators, "GENERATORS", rooted)
    monkeypatch.setattr(generators, "_PATH", str(tmp_path))
    monkeypatch.setattr(setup, "STAGED", moved(setup.STAGED))
    monkeypatch.setattr(config, "DEFAULT_PATH", tmp_path / "toml")
    return tmp_path


def runs(root):
    return (root / "runs").read_text().count("ran")


def test_only_a_change_rebuilds_and_disabling_leaves_nothing(root):
    assert not setup.update(rebuild=True)
    assert not setup.disable(rebuild=True)
    assert not (root / "runs").exists()

    setup.enable(rebuild=True)
    assert (setup.update(rebuild=True), runs(root)) == (False, 1)
    with (root / "toml").open("a") as settings:
        settings.write('size = "2M"')
    assert (setup.update(rebuild=True), runs(root)) == (True, 2)

    assert (setup.disable(rebuild=True), runs(root)) == (True, 3)
    assert [p for top in ("etc", "var") for p in (root / top).rglob("*") if p.is_file()] == []


def test_mkinitcpios_hook_adds_only_files_that_exist_and_spares_busybox(root):
    (root / "image/usr/bin").mkdir(parents=True)
    (root / "image/usr/bin/sh").symlink_to("busybox")

    setup.enable(rebuild=True)

    calls = [line.split() for line in (root / "calls").read_text().splitlines()]
    added = {Path(call[1]) for call in calls if call[0] in ("add_binary", "add_file")}
    files = {path.name for path in added if path.is_file()}
    assert files == {"loader", "plan", "start", "flightrec-initramfs.service"}
    assert {path.name for path in added} - files == {"sleep", "modprobe"}
    assert ["add_runscript"] in calls


@pytest.mark.parametrize(
    ("trouble", "expected"),
    [("ignores-drop-ins", "add flightrec to HOOKS"), ("fails", "`mkinitcpio -P` failed")],
)
def test_an_image_that_was_not_built_with_the_loader_is_an_error(root, trouble, expected):
    (root / trouble).touch()

    with pytest.raises(FlightrecError, match=expected):
        setup.enable(rebuild=True)


def test_with_no_generator_nothing_is_written(root):
    (root / "mkinitcpio").unlink()

    with pytest.raises(FlightrecError, match="none of initramfs-tools"):
        setup.enable(rebuild=True)
    assert not (root / "var").exists()


def test_the_loader_refuses_a_plan_that_is_damaged_cut_or_for_another(tmp_path, monkeypatch):
    setup.build_loader(tmp_path / "loader", "-Werror")
    steps = plan._Plan()
    steps.step(plan.Action.READ_CLOCK, data=steps.data(bytes(8)))
    whole = bytes(steps)
    monkeypatch.setattr(plan, "SLOTS", plan.SLOTS + 1)

    def said_of(content):
        (tmp_path / "plan").write_bytes(content)
        result = subprocess.run(["./loader", "plan"], cwd=tmp_path, capture_output=True, text=True)
        assert bool(result.returncode) == bool(result.stderr)
        return result.stderr

    assert said_of(whole) == ""
    assert said_of(bytes(steps)) == "plan: it is for another version of the loader\n"
    for at in range(0, len(whole), 7):
        flipped = whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]
        assert said_of(flipped) == said_of(whole[:at]) == "plan: the file is damaged\n"
