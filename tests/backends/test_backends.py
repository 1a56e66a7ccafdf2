"""The parts of the backends that need no kernel."""

import gzip
import os

import pytest

from flightrec.backends import Health, blind_spots
from flightrec.backends.tracefs import forms
from flightrec.backends.tracefs.recording import TracefsRecording
from flightrec.errors import FlightrecError
from flightrec.linux import kernel_config
from flightrec.linux.changed_settings import ChangedSettings
from flightrec.mask import parse_mask


@pytest.fixture
def setting(tmp_path):
    path = tmp_path / "setting"
    path.write_text("original\n")
    return path


def ledger_of(tmp_path, boot="this boot"):
    for path in tmp_path.glob("settings"):
        path.chmod(0o600)
    return ChangedSettings(tmp_path / "settings", boot)


def test_the_next_daemon_restores_the_first_value(tmp_path, setting):
    killed = ledger_of(tmp_path)
    killed.set(setting, "changed")
    killed.set(setting, "changed again")
    killed.make_directory(tmp_path / "instance")

    ledger_of(tmp_path).restore_all()

    assert setting.read_text() == "original"
    assert not (tmp_path / "instance").exists()
    setting.write_text("someone else's")
    ledger_of(tmp_path).restore_all()
    assert setting.read_text() == "someone else's"


def test_a_ledger_of_another_boot_or_open_to_others_is_not_acted_on(tmp_path, setting):
    ledger_of(tmp_path).set(setting, "changed")

    ledger_of(tmp_path, "the next boot").restore_all()
    (tmp_path / "settings").chmod(0o666)
    ChangedSettings(tmp_path / "settings", "this boot").restore_all()

    assert setting.read_text() == "changed"


def test_nothing_is_changed_that_could_not_be_restored(setting):
    with pytest.raises(FlightrecError, match="left alone"):
        ChangedSettings(setting / "not a directory", "this boot").set(setting, "changed")

    assert setting.read_text() == "original\n"


def test_event_classes_follow_their_names():
    classes = forms.class_names(
        'print fmt: "%s %s", __print_symbolic(REC->event_class, { 1, "DRM_TRACE_VBLANK" }, '
        '{ (1UL << (4)), "DRM_TRACE_ATOMIC" }, { 0x100, "DRM_TRACE_PLANE" }), '
        '__print_flags(REC->other, "|", { 2, "OTHER" })'
    )

    masks = [forms.class_mask(parse_mask(name), classes) for name in ("vbl", "default", "dp")]

    assert masks == [0x1, 0x110, 0]


def test_trace_text_is_read_whatever_tasks_are_called():
    text = (
        b"# tracer: nop\n"
        b"          weston-40      [000] ..... 10.000001: drm_trace_printf: [drm:a] two\nlines\n"
        b"##### CPU 1 buffer started ####\n"
        b" -1 [0] 1.0: x\ny-41      (     41) [001] d.h1. 10.000002: event: caf\xe9\n"
        b"CPU:0 [LOST 3 EVENTS]\n"
        b"          <idle>-0       [000] 123456.000003: event: too late\n"
    )
    index = {"id": 1, "at": 0, "bytes": len(text), "clock": [[0, 5]], "until": 11 * 10**9}
    index |= {"format": "tracefs-1", "complete_since": None, "cut_short": False}

    recording = TracefsRecording(memoryview(text), index, [])
    later = TracefsRecording(memoryview(text), index, [index | {"until": 10_000_001_000}])

    assert [entry[:4] for entry in recording.entries(None)] == [
        (10_000_001_005, "ring", "[drm:a] two\nlines", 40),
        (10_000_002_005, "ring", "event: caf\\xe9", 41),
    ]
    assert recording.torn == 1
    assert [entry.pid for entry in later.entries(None)] == [41]


def test_blind_spots_are_those_of_the_loaded_driver(sysfs):
    sysfs.device("gpu0", "nouveau", card="card0")

    probed = " ".join(blind_spots.describe(Health(), is_full=False))
    (in_full,) = blind_spots.describe(
        Health(sees_guarded_messages=True, sees_commits=True), is_full=True
    )

    assert "nearly all of nouveau's" in probed
    assert "mask full" in probed
    assert "amdgpu" not in probed
    assert "nouveau.debug" in in_full


@pytest.mark.parametrize(
    ("in_kernel", "in_boot", "has_lto"),
    [
        (gzip.compress(b"CONFIG_LTO=y\nCONFIG_LTO_CLANG_THIN=y\n"), None, True),
        (None, b"CONFIG_DRM=y\nCONFIG_LTO=y\n", True),
        (gzip.compress(b"CONFIG_LTO=y\n")[:-9], b"CONFIG_LTO=y\n", True),
        (gzip.compress(b"CONFIG_LTO_NONE=y\n"), b"CONFIG_LTO=y\n", False),
        (None, b"CONFIG_HAS_LTO_CLANG=y\n# CONFIG_LTO is not set\n", False),
        (None, None, False),
    ],
    ids=["in the kernel", "in /boot", "damaged", "stale /boot", "only possible", "nowhere"],
)
def test_the_kernels_configuration_is_found(tmp_path, monkeypatch, in_kernel, in_boot, has_lto):
    monkeypatch.setattr(kernel_config, "_IN_KERNEL", tmp_path / "config.gz")
    monkeypatch.setattr(kernel_config, "_BOOT", tmp_path)
    for name, content in (("config.gz", in_kernel), (f"config-{os.uname().release}", in_boot)):
        if content:
            (tmp_path / name).write_bytes(content)

    assert kernel_config.is_set("CONFIG_LTO") == has_lto
