"""Every file of a store is damaged in every way. Each time it is named, and the rest is shown."""

import io
import json
import random
import shutil
import tarfile
from itertools import product
from pathlib import Path

import pytest

from flightrec import client
from flightrec.model import codec
from flightrec.report.answers import answer
from flightrec.report.assemble import assemble
from flightrec.report.privacy import Reader
from flightrec.report.query import Query
from flightrec.store import snapshots
from flightrec.store.incidents import Store
from flightrec.store.pieces import with_checksum

from ..conftest import SAMPLES
from ..daemon.boot.test_checkpoints import EARLIER, earlier_boot, next_boot
from ..helpers.manifests import amend
from ..helpers.reports import texts

FREEZE = SAMPLES / "format-1-freeze"
SHUT_DOWN = "a84cb804-6931-4355-8216-84ab8dd3a757"


def garbage(size):
    return random.Random(size).randbytes(size)


def cut(data):
    """Not at the end of a line, where only a checksum would tell."""
    return data[: len(data) // 2].rstrip(b"\n")


WAYS = {
    "missing": None,
    "emptied": lambda data: b"",
    "truncated": cut,
    "zeroed": lambda data: bytes(len(data)),
    "garbage": lambda data: garbage(len(data)),
    "null": lambda data: b"null",
    "list": lambda data: b"[1]",
    "object": lambda data: b"{}",
    "nested": lambda data: b"[" * 100_000,
    "mistyped": lambda data: json.dumps(
        dict.fromkeys(("format", "time", "kernel", "system", "verdict", "pieces"), 1.5)
    ).encode(),
}


def damage(path, way):
    """Returns whether that has changed the file."""
    before = path.read_bytes()
    if not WAYS[way]:
        path.unlink()
        return True
    path.write_bytes(WAYS[way](before))
    return path.read_bytes() != before


def ask(root, command, *arguments, **flags):
    out = io.BytesIO()
    answer(Query(command, *arguments, **flags), Store(root), None, out)
    if command == "export":
        with tarfile.open(fileobj=io.BytesIO(out.getvalue())) as tar:
            return {Path(m.name).name: tar.extractfile(m).read() for m in tar}
    return json.loads(out.getvalue()) if flags.get("json") else out.getvalue().decode()


def copy_of(sample, tmp_path):
    return shutil.copytree(SAMPLES / sample, tmp_path / "copy")


def files_of_samples():
    return sorted(str(p.relative_to(SAMPLES)) for p in SAMPLES.glob("*/incidents/*/*"))


def only_a_checksum_tells(name, way):
    is_later_log = name.startswith("kernel-log") and name != "kernel-log-0"
    return (is_later_log and way == "emptied") or (name == "devcoredump-0" and way == "garbage")


@pytest.mark.parametrize("file", files_of_samples())
def test_a_file_of_an_earlier_releases_incident(tmp_path, file):
    sample, _, incident, name = Path(file).parts
    root = copy_of(sample, tmp_path)
    path = root / "incidents" / incident / name
    whole = ask(root, "show", incident, json=True, redact=False)

    for way in WAYS:
        shutil.copy(SAMPLES / file, path)
        if not damage(path, way) or only_a_checksum_tells(name, way):
            continue
        files = ask(root, "export", incident, redact=False)
        text, report = files["report.txt"].decode(), json.loads(files["report.json"])

        (named,) = set(report["incident"]["missing"]) - set(whole["incident"]["missing"])
        assert named.startswith(f"{name}: "), way
        assert named in text
        assert text.endswith("== End of report ==\n")
        if not name.startswith(("snapshot", "checkpoint")) and sample != "kmsg-1":
            assert texts(report, "ring") == texts(whole, "ring"), way
        if not name.startswith(("kernel-log", "checkpoint", "last-words")) and sample != "kmsg-1":
            assert texts(report, "kernel") == texts(whole, "kernel"), way
        if name != "system.json":
            assert report["boots"][0]["system"] == whole["boots"][0]["system"], way
    assert "### What happened" in ask(root, "show", incident, summary=True)


def test_any_file_of_a_new_incident(daemon):
    incident = client.trigger("it froze", wait=True)
    directory = daemon.state_dir / "incidents" / incident
    daemon.terminate()
    daemon.wait(30)
    (directory / "unlisted.json").write_text("not a piece")
    pieces = json.loads((directory / "manifest.json").read_text())["pieces"]
    whole = ask(daemon.state_dir, "show", incident, json=True)["incident"]["missing"]

    assert {"snapshot-0", "snapshot-1", "system.json"} <= {piece["name"] for piece in pieces}
    assert not [text for text in whole if (directory / text.partition(":")[0]).exists()]
    for piece, way in product(pieces, WAYS):
        path = directory / piece["name"]
        data = path.read_bytes()
        assert (piece["bytes"], "crc32" in piece) == (len(data), True)
        if damage(path, way):
            missing = ask(daemon.state_dir, "show", incident, json=True)["incident"]["missing"]
            assert [text.partition(":")[0] for text in missing if text not in whole] == [path.name]
        path.write_bytes(data)


def add_checksums(incident):
    pieces = incident.manifest.pieces
    pieces[:] = [with_checksum(piece, incident.directory) for piece in pieces]
    incident.save()


@pytest.fixture
def summed(tmp_path):
    """The directory of a sample, with checksums as this release would have stored it."""
    (incident,) = Store(copy_of("format-1", tmp_path)).incidents()
    add_checksums(incident)
    return incident.directory


def shown(directory):
    return ask(directory.parents[1], "show", directory.name, json=True)


@pytest.mark.parametrize(
    "name", ["devcoredump-0", "kernel-log-0", "kernel-log-1", "snapshot-0", "system.json"]
)
def test_one_changed_byte_is_noticed_and_the_file_is_still_shown(summed, name):
    whole = shown(summed)
    (summed / name).write_bytes((summed / name).read_bytes().replace(b"x", b"y", 1))

    report = shown(summed)

    assert report["incident"]["missing"] == [f"{name}: the file is damaged: its checksum is wrong"]
    assert len(texts(report)) >= len(texts(whole)) - 1
    assert report["boots"][0]["system"]["gpus"]


def test_an_emptied_dump_is_not_called_whole(tmp_path):
    (path,) = copy_of("format-1", tmp_path).glob("incidents/*/devcoredump-0")
    path.write_bytes(b"")

    (dump,) = shown(path.parent)["incident"]["crash_dumps"]

    assert (dump["bytes"], dump["whole"]) == (0, False)
    assert "devcoredump, 0 bytes, damaged" in ask(path.parents[2], "show", path.parent.name)


def test_pieces_that_were_replaced_before_the_manifest_are_not_damaged(summed):
    manifest = json.loads((summed / "manifest.json").read_text())
    manifest["pieces"][2]["whole"] = False
    amend(summed, pieces=manifest["pieces"])
    system = json.loads((summed / "system.json").read_text())
    codec.write(summed / "system.json", system | {"distribution": "Newer"})
    (summed / ".longer").write_bytes((summed / "devcoredump-0").read_bytes() + b"more")
    (summed / ".longer").rename(summed / "devcoredump-0")

    report = shown(summed)

    assert report["incident"]["missing"] == []
    assert report["incident"]["crash_dumps"][0]["bytes"] == 1004
    assert report["boots"][0]["system"]["distribution"] == "Newer"


def test_a_reader_whose_manifest_is_out_of_date_sees_no_damage(summed):
    (opened,) = Store(summed.parents[1]).incidents()
    # In place, as when the file system gives a later copy the first one's inode.
    with (summed / "system.json").open("a") as file:
        file.write("\n")
    add_checksums(Store(summed.parents[1]).open(opened.id))

    assert assemble(opened, [], Reader(), earliest=None, is_complete=False).stored.missing == []


@pytest.mark.parametrize("sample", ["format-1", "activity-1", "kmsg-1", "tracefs-1"])
def test_a_snapshot_with_a_hole_or_a_wrong_index_costs_only_itself(tmp_path, sample):
    (path,) = copy_of(sample, tmp_path).glob("incidents/*/snapshot-0")
    data = path.read_bytes()
    end = int.from_bytes(data[-8:], "little")
    index, log = json.loads(data[end:-8]), texts(shown(path.parent), "kernel")
    start = len(snapshots.MAGIC)
    holes = [data[:start] + fill(end - start) + data[end:] for fill in (bytes, garbage)]
    wrong = [{"rings": [{}]}, {"status": {}}, {"activity": {"a": 1}}, {"log_clock": [[]]}]
    wrong += [{"notes": [[1]]}, {"log": []}, {"time": "late"}]

    for content in holes + [data[:end] + json.dumps(index | w).encode() + data[-8:] for w in wrong]:
        path.write_bytes(content)
        report = shown(path.parent)
        assert ask(path.parents[2], "show", path.parent.name).endswith("== End of report ==\n")
        assert content in holes or report["incident"]["missing"][0].startswith("snapshot-0: ")
        assert sample == "kmsg-1" or texts(report, "kernel") == log


def test_the_kernel_log_outlives_every_snapshot(tmp_path):
    (directory,) = copy_of("format-1", tmp_path).glob("incidents/*")
    log = texts(shown(directory), "kernel")
    for path in directory.glob("snapshot-*"):
        path.unlink()

    assert texts(shown(directory), "kernel") == log


@pytest.mark.parametrize("value", [[[]], "text", 2**70, None], ids=str)
def test_any_key_of_a_manifest_can_be_wrong(tmp_path, value):
    (path,) = copy_of("activity-1", tmp_path).glob("incidents/*/manifest.json")
    manifest, log = json.loads(path.read_text()), texts(shown(path.parent), "kernel")

    for key in manifest:
        path.write_text(json.dumps(manifest | {key: value}))
        assert texts(shown(path.parent), "kernel") == log, key
        assert ask(path.parents[2], "show", path.parent.name).endswith("== End of report ==\n")
        assert ask(path.parents[2], "show", path.parent.name, summary=True)
        assert ask(path.parents[2], "list")


def test_dump_shows_an_incident_without_its_manifest_if_there_is_no_other(daemon, flightrec):
    incident = client.trigger("it froze", wait=True)
    daemon.terminate()
    daemon.wait(30)
    (daemon.state_dir / "incidents" / incident / "manifest.json").write_text("")

    report = flightrec.json("dump", "--state-dir", daemon.state_dir)

    assert (report["incident"]["id"], report["incident"]["kind"]) == (incident, "unknown")
    assert texts(report, "trigger") == ["it froze"]
    assert f"flightrec show {incident}" in flightrec("list", "--state-dir", daemon.state_dir).stderr


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", ["boots.json", "start.json", "kernel-log", "shutdown"])
def test_a_file_of_a_boot_that_shut_down(tmp_path, name, way):
    root = copy_of("format-1-freeze", tmp_path)
    whole = ask(root, "dump", boot=-1, json=True, redact=False)
    damage(root / name if name == "boots.json" else root / "boots" / SHUT_DOWN / name, way)

    report = ask(root, "dump", boot=-1, json=True, redact=False)

    (named,) = set(report["notes"]) - set(whole["notes"])
    assert f"{name}: " in named
    assert named in ask(root, "dump", boot=-1)
    assert texts(report, "kernel")[:100] == texts(whole, "kernel")[:100]
    assert texts(report, "ring") == ([] if name == "shutdown" else texts(whole, "ring"))
    assert bool(report["boots"][0]["system"]) == (name != "start.json")


@pytest.mark.parametrize("way", WAYS)
def test_a_damaged_list_of_boots_removes_none_of_them(tmp_path, way):
    copy = Store(copy_of("format-1-freeze", tmp_path))
    damage(copy.root / "boots.json", way)

    copy.prepare("next")
    copy.forget_old_boots()

    assert copy.boots() == [*Store(FREEZE).boots(), "next"]
    assert copy.boot_record(SHUT_DOWN).shutdown.exists()


@pytest.mark.parametrize("way", WAYS)
def test_a_damaged_boot_log_does_not_spoil_a_capture(tmp_path, way):
    record = Store(copy_of("format-1-freeze", tmp_path)).boot_record(SHUT_DOWN)
    intact = record.boot_log.read_bytes().splitlines(keepends=True)
    damage(record.boot_log, way)

    *earlier, newest = record.from_boot([b"6,9000,1,-;newest\n"])

    assert newest == b"6,9000,1,-;newest\n"
    assert set(earlier) <= set(intact)
    assert bool(earlier) == (way == "truncated")


@pytest.mark.parametrize("way", ["missing", "emptied", "object"])
@pytest.mark.parametrize("name", ["start.json", "checkpoint"])
def test_a_file_of_a_boot_that_locked_up(store, name, way):
    earlier_boot(store)
    *_, path = sorted(store.boot_record(EARLIER).directory.glob(f"{name}*"))
    damage(path, way)

    assert next_boot(store) == ["unclean"]

    report = ask(store.root, "dump", json=True)
    assert texts(report, "mark") == ["first", "second", "last"][: 3 if name == "start.json" else 2]
    # Nothing lists a boot's checkpoints before an incident does.
    is_named = any(f"{path.name}: " in text for text in report["incident"]["missing"])
    assert is_named == ((name, way) != ("checkpoint", "missing"))


@pytest.mark.parametrize("content", ['{"amdgpu/hang/gfx-ring-timeout": {"first": 1}}', "[1]"])
def test_a_damaged_tally_is_begun_anew(tmp_path, content):
    (directory,) = copy_of("format-1", tmp_path).glob("incidents/*")
    (directory.parents[1] / "removed.json").write_text(content)

    summary = ask(directory.parents[1], "show", directory.name, summary=True, json=True)

    assert summary["recurrence"]["incidents"] == 1
