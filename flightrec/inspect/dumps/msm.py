"""Parses msm's devcoredumps: the GPU's (adreno_gpu.c, a6xx_gpu_state.c) and the display's."""

import re
from typing import TypedDict

from ...drivers.common.rule import TASK_AND_COMMAND
from . import devcoredump as read
from .contents import MOST_BUFFERS, Contents
from .model import Buffer, Dump

_SECTION = rb"\n([a-z][a-z-]{1,30}):(?= *\n|\Z)"
# A process chooses its name, newlines and all. Its command line is escaped.
_COMM = rb"\ncomm: ((?s:.{0,60}?)(?=\ncmdline: )|.{0,4096}(?=\n))"
_DATA = rb"\n *data: !!ascii85 \|\s*"
_ALWAYS = ("ringbuffer", "registers")
_SINCE_A6XX = ("registers-gmu", "indexed-registers", "shader-blocks", "clusters", "debugbus")
_GMU_BUFFERS = {"gmu-log": "GMU log", "gmu-hfi": "GMU HFI", "gmu-debug": "GMU debug"}
_FENCES = 1 << 32


class _Fault(TypedDict):
    address: int | None
    direction: str | None
    type: str | None
    source: str | None


class _Ring(TypedDict):
    name: str
    read: int | None
    write: int | None
    address: int | None
    last_fence: int | None
    retired_fence: int | None
    pending: int | None


class _Details(TypedDict):
    ring: str | None
    fault: _Fault | None
    firmware: dict[str, str]
    rings: list[_Ring]


class _DisplayDetails(_Details):
    blocks: list[str]


class _GpuDetails(_Details):
    comm: str | None
    cmdline: str | None
    revision: str | None
    rbbm_status: int | None


def parse(text: bytes, contents: Contents) -> Dump:
    # The first line may be "kernel:", and every pattern begins with a newline.
    text, comm = b"\n" + text, None
    if match := re.search(_COMM, text[: read.HEADER_BYTES]):
        comm, text = read.decoded(match[1]), text[: match.start()] + text[match.end() :]
    header = text[: read.HEADER_BYTES]
    dump = Dump("msm", "hang", read.UNEXPLAINED, "msm devcoredump")
    dump.kernel, dump.stamp = read.value(header, "kernel"), read.value(header, "time")
    if b"\ndpu devcoredump" in header:
        _add_display(dump, text)
    else:
        _add_gpu(dump, text, comm, contents)
    if re.fullmatch(rb" +(-.*|\S*|\S+: .*)|0x.*", read.last_line(text)):
        dump.gaps.append(read.MID_LINE)
    return dump


def _add_display(dump: Dump, text: bytes) -> None:
    headings = read.matches(rb"\n={19,20}([^=\n]{1,60})={16}", text, "blocks")
    names = [read.decoded(match[1]) for match in headings]
    blocks = [name for name in names if name != "dpu drm state"]
    dump.kind, dump.signal = "display", "dpu devcoredump"
    dump.gaps = read.missing_sections(["dpu drm state"] if blocks == names else [])
    dump.details = _DisplayDetails(ring=None, fault=None, firmware={}, rings=[], blocks=blocks)
    dump.rows = read.rows(("Display", f"a snapshot of {len(blocks)} blocks of registers"))


def _add_gpu(dump: Dump, text: bytes, comm: str | None, contents: Contents) -> None:
    header = text[: read.HEADER_BYTES]
    sections: dict[str, bytes] = {}
    for match, block in read.blocks(_SECTION, text, "sections"):
        sections.setdefault(match[1].decode(), block)
    command, revision = read.value(header, "cmdline"), read.value(header, "revision")
    task = comm and re.match(TASK_AND_COMMAND, f"{comm} ({command})") if command else None
    # As in the log, one of Mesa's threads gives way to its command.
    dump.process = task["process"] if task and task["thread"] else comm or None

    is_a6xx = b"\ngpu-initialized:" in header or re.match(r"6\d\d ", revision or "")
    expected = _ALWAYS + (_SINCE_A6XX if is_a6xx else ())
    dump.gaps = read.missing_sections(name for name in expected if name not in sections)
    rings = _add_rings_and_buffers(dump, sections, contents)
    behind = next((ring["name"] for ring in rings if ring["pending"]), None)
    fault = _fault(sections["fault-info"][:1024]) if "fault-info" in sections else None
    if fault:
        dump.kind, dump.failure, dump.signal = "fault", "page-fault", _fault_text(fault)
    elif "ringbuffer" in sections or b"\nrbbm-status:" in header:
        dump.failure = "lockup"
        dump.signal = f"GPU lockup on ring {behind}" if behind else "GPU lockup"
    dump.details = _GpuDetails(
        ring=behind,
        fault=fault,
        firmware={},
        rings=rings,
        comm=comm,
        cmdline=command,
        revision=revision,
        rbbm_status=read.number(header, "rbbm-status"),
    )
    dump.rows = read.rows(
        ("GPU", revision and _gpu_text(revision)),
        ("Command", command),
        ("Fault", _fault_text(fault) if fault else None),
        *(("Ring", _ring_text(ring)) for ring in rings),
        ("More", "Mesa's crashdec decodes the commands and registers"),
    )


def _fault(section: bytes) -> _Fault:
    fields = dict(re.findall(r"- (\w{1,10})=(.{1,40})\n", read.decoded(section)))
    address = re.match("[0-9a-f]{1,16}", fields.get("iova", ""))
    return {
        "address": int(address[0], 16) if address else None,
        "direction": fields.get("dir"),
        "type": fields.get("type"),
        "source": fields.get("source"),
    }


def _add_rings_and_buffers(
    dump: Dump, sections: dict[str, bytes], contents: Contents
) -> list[_Ring]:
    rings, broken, entries = [], [], []
    for match, entry in read.blocks(
        rb"\n *- id: (\d{1,4})(?=\n)", sections.get("ringbuffer", b""), "rings"
    ):
        rings.append(_ring(match[1].decode(), entry[:400]))
        entries.append(("ring", entry))
    listed = read.blocks(rb"\n *- iova: ", sections.get("bos", b""), "buffers", MOST_BUFFERS)
    entries += [("user", entry.replace(b"- ", b"", 1)) for _, entry in listed]
    entries += [(name, sections[key]) for key, name in _GMU_BUFFERS.items() if key in sections]
    for name, entry in entries:
        address = read.number(entry[:400], "iova")
        if address is None:
            continue
        buffer = Buffer(name, None, address, read.number(entry[:400], "size") or 0, b"")
        if start := re.search(_DATA, entry[:1024]):
            line, newline, _ = entry[start.end() :].partition(b"\n")
            found = contents.ascii85(line.strip())
            # The kernel leaves out the zeros at the end, so being short shows nothing.
            buffer.data, buffer.size = found.data, max(buffer.size, found.size)
            buffer.damage = found.damage or (None if newline else "its contents are cut short")
            broken += [f"{address:#x}"] if buffer.damage else []
        elif name == "user" or not entry.endswith(b"\n"):
            buffer.damage = "its contents were not captured, or are all zeros"
        dump.buffers.append(buffer)
    dump.gaps += read.gap("These buffers are cut short or corrupt: {}.", broken)
    return rings


def _ring(name: str, entry: bytes) -> _Ring:
    last, retired = read.number(entry, "last-fence"), read.number(entry, "retired-fence")
    # Fences wrap, and recovery can retire one more than was submitted.
    pending = None if last is None or retired is None else (last - retired) % _FENCES
    return {
        "name": name,
        "read": read.number(entry, "rptr"),
        "write": read.number(entry, "wptr"),
        "address": read.number(entry, "iova"),
        "last_fence": last,
        "retired_fence": retired,
        "pending": 0 if pending and pending >= _FENCES // 2 else pending,
    }


def _gpu_text(revision: str) -> str:
    """Names the GPU. Newer ones have 0 for their number, and only a chip id."""
    number, _, chip = revision.partition(" ")
    return f"Adreno, chip id {chip.strip('()')}" if number == "0" else f"Adreno {revision}"


def _fault_text(fault: _Fault) -> str:
    where = "" if fault["address"] is None else f" at {fault['address']:#x}"
    facts = (f"{key} {fault[key]}" for key in ("direction", "type", "source") if fault[key])
    return ", ".join((f"page fault{where}", *facts))


def _ring_text(ring: _Ring) -> str:
    facts = [f"{key} {ring[key]:#x}" for key in ("read", "write") if ring[key] is not None]
    if ring["pending"] is not None:
        state = f"{ring['pending']} behind" if ring["pending"] else "idle"
        facts += [state, f"fence {ring['retired_fence']} retired of {ring['last_fence']}"]
    return f"{ring['name']}: {', '.join(facts) or 'no positions'}"
