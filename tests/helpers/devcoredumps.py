"""Synthetic devcoredumps, laid out as Linux 6.1, 6.12 and 7.3 write them. No GPU made these."""

import base64
import errno
from array import array

TIME = "1700000000.000000123"
XE_TIMEOUT = "Timedout job - seqno=4294967170, lrc_seqno=4294967170, guc_id=13, flags=0x0"
# In place of a buffer's contents.
SPARSE, UNREADABLE = "sparse", "unreadable"
RING_WORDS = 8


def ascii85(data):
    words = array("I", data + bytes(-len(data) % 4))
    words.byteswap()
    return base64.a85encode(words.tobytes()).decode()


def _text(lines):
    return "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape")


def _indented(*lines):
    return [f"\t{line}" for line in lines]


def xe_dump(
    version,
    pci_id,
    buffers,
    batch,
    *,
    acthd=0,
    ipehr=0,
    bbaddr=None,
    process="game",
    pid=4242,
    engine="rcs0",
    idle_engines=(),
    instdone=None,
    reason=XE_TIMEOUT,
    source="GuC",
):
    """`version` is "6.12" or "7.3". `instdone` overrides registers, by xe's names.

    A `source` of None is 7.3 with no capture of registers.
    """
    is_new = version != "6.12"
    lines = ["**** Xe Device Coredump ****", *[f"Reason: {reason}"] * is_new]
    lines += [f"kernel: {version}.0", "module: xe", f"Snapshot time: {TIME}", "Uptime: 9.000000001"]
    lines += [f"Process: {process}" + f" [{pid}]" * is_new, f"PCI ID: {pci_id:#06x}"]
    lines += ["PCI revision: 0x01", "GT id: 0"]
    lines += _indented("Tile: 0", "Type: main", "IP ver: 0.0.0", "CS reference clock: 19200000")
    lines += ["", "**** GT #0 ****", "\tTile: 0"]
    if is_new:
        lines += ["", "**** GuC Log ****", "GuC firmware: i915/tgl_guc_70.bin"]
        lines += ["GuC version: 70.44.1 (wanted 70.49.4)", "Kernel timestamp: 0x00000010 [16]"]
        lines += ["GuC timestamp: 0x00000020 [32]", "Log level: 1", *_xe_blob("LOG", b"guc log!")]
    lines += ["", "**** GuC CT ****", "H2G CTB (all sizes in DW):", "\tsize: 1024"]
    lines += [*[""] * (not is_new), "G2H CTB (all sizes in DW):", "\tg2h outstanding: 0"]
    lines += _xe_blob("CTB", b"messages") * is_new
    lines += ["", "**** Contexts ****", *_xe_queue(engine, is_new)]
    lines += ["", "**** Job ****", f"batch_addr[0]: {batch:#018x}", "", "**** HW Engines ****"]
    registers = {"IPEHR": ipehr, "RING_INSTDONE": 0xFFFFFFFE}
    if engine.startswith("rcs"):
        slice_name = "SC_INSTDONE" if is_new else "SC_INSTDONE[0]"
        registers |= dict.fromkeys(
            (slice_name, "SAMPLER_INSTDONE[0]", "ROW_INSTDONE[0]"), 2**32 - 1
        )
    registers |= instdone or {}
    addresses = {
        "ACTHD": acthd,
        "RING_BBADDR" if is_new else "BBADDR": acthd if bbaddr is None else bbaddr,
        "RING_START": 0x5000,
    }
    for name in [*idle_engines, engine] if source else []:
        lines += [f"{name} (physical), logical instance=0"]
        lines += _indented(f"Capture_source: {source}", "Coverage: full-capture") * is_new
        lines += ["\tForcewake: domain 0x2, ref 1", *["\tReserved: no"] * is_new]
        # HEAD counts its wraps in its top bits.
        ring = {"RING_HEAD": 0x200040 if name == engine else 0x200080, "RING_TAIL": 0x80}
        lines += [f"\t{key}: {word:#010x}" for key, word in (ring | registers).items()]
        lines += [f"\t{key}: {word:#018x}" for key, word in addresses.items()] + [""] * is_new
    return _text([*lines, "", "**** VM state ****", *_xe_vm(buffers, is_new)])


def _xe_blob(label, data, between=(), indent=""):
    length = f"{indent}[{label}].length: {len(data) + -len(data) % 4:#x}"
    return [length, *between, f"{indent}[{label}].data: {ascii85(data)}"]


def _xe_queue(engine, is_new):
    name = engine.rstrip("0123456789")
    lines = ["GuC ID: 13", *_indented(f"Name: {name}13", "Width: 1", "Timestamp: 0x00000001")]
    replay = ["", "\t[HWCTX].replay_offset: 0x0", "", "\t[HWCTX].replay_length: 0x8"]
    lines += _xe_blob("HWSP", b"status".ljust(64, b"\0"), indent="\t")
    lines += _xe_blob("HWCTX", b"context!", replay * is_new, indent="\t")
    lines += _indented("Schedule State: 0x43", "Flags: 0x0")
    jobs = _indented("Job: seqno=-127, fence=1, finished=1", "Job: seqno=-126, fence=0, finished=0")
    return lines + jobs * (not is_new)


def _xe_vm(buffers, is_new):
    if not buffers:
        return [f"[0].error: {-errno.ENODEV}"]
    lines = ["VM.uapi_flags: 0x0"] * is_new
    for address, data in sorted(buffers.items()):
        label, backing = f"{address:x}", "null_sparse" if data is SPARSE else "bo"
        flags = f"read_write|{backing}|mem_region=0x1|pat_index=0|cpu_caching=1"
        properties = [f"[{label}].properties: {flags}"] * is_new
        if data is SPARSE or data is UNREADABLE:
            lines += [f"[{label}].length: 0x1000", *properties]
            lines += [f"[{label}].error: {-errno.EFAULT}"] * (data is UNREADABLE)
        else:
            lines += _xe_blob(label, data, properties)
    return lines


def amdgpu_dump(
    version, *, process="game", ring="gfx_0.0.0", fault=("gfxhub", 0, 0), is_vram_lost=False
):
    """The process is 4242, and its thread 4250. `fault` is a hub, an address and a status."""
    is_new = version == "7.3"
    lines = ["**** AMDGPU Device Coredump ****", *["version: 1"] * (version != "6.1")]
    lines += [f"kernel: {version}.0", "module: amdgpu", f"time: {TIME}"]
    lines += ["pasid: 32770", "vmid: 3"] * is_new
    if process is not None:
        lines += [f"process_name: {process}{' TGID: 4242 thread: game:cs0' * is_new} PID: 4250"]
    lost = ["VRAM is lost due to GPU reset!"] * is_vram_lost
    if version == "6.1":
        return _text(lines + lost)
    lines += ["", "SOC Information", "SOC Device id: 29772", "SOC Family: 145", ""]
    lines += ["HW IP Version Information", "HWIP: GC[1][0]: v11.0.0.0.0", "", "IP Firmwares"]
    lines += [
        "VCE feature version: 0, fw version: 0x00000000",
        "ME feature version: 29, fw version: 0x000008fc",
        "TA RAS feature version: 0x00000000, fw version: 0x1b000205",
        "SMC feature version: 0, program: 0, fw version: 0x004e7e00 (78.126.0)",
    ]
    lines += ["", "VBIOS Information", "vbios ver_str    : 022.001.002"]
    lines += ["", "Ring timed out details", f"IP Type: 0 Ring Name: {ring}"] if ring else []
    hub, address, status = fault
    lines += ["", f"[{hub}] Page fault observed"]
    lines += [f"Faulty page starting at address: {address:#018x}"]
    lines += [f"Protection fault status register: {status:#x}", "", "IP Dump", "IP: gfx_v11_0"]
    lines += [f"{'regGRBM_STATUS':50} \t 0xa840382c", "", "Ring buffer information"]
    # 7.3 leaves out idle rings.
    rings = [("comp_1.0.0", 2, 0x102)] * (not is_new) + [("sdma1", 1, 3)]
    for name, rptr, wptr in rings + [(ring, 4, 0x106)] * bool(ring):
        lines += [f"ring name: {name}", f"Rptr: {rptr:#x} Wptr: {wptr:#x} RB mask: 7"]
        lines += [f"Ring size in dwords: {RING_WORDS}", "Ring contents", "Offset \t Value"]
        lines += [f"{4 * index:#x} \t 0xffff1000" for index in range(RING_WORDS)]
    lines += lost
    if is_new and process is not None:
        lines += ["", "IB #0 0x800000 4 dw", "", "IB #1 0x900000 2 dw", "0xc0001000", "0x00000000"]
    # 7.3 sizes the file as if it could read every IB, and what it does not fill stays zero.
    return _text(lines) + bytes(44 * (is_new and process is not None))


def _msm_header(version):
    return ["---", f"kernel: {version}.0", "module: msm"]


def _msm_data(data):
    data = (data or b"").rstrip(b"\0")
    return ["    data: !!ascii85 |", f"     {ascii85(data)}"] if data else []


def msm_dump(
    version,
    buffers,
    *,
    comm="game",
    cmdline="./game --level 2",
    fault=None,
    fences=((7, 7), (12, 10)),
    generation=6,
):
    """`fences` has each ring's last and retired one. A buffer of None was not captured."""
    lines = [*_msm_header(version), f"time: {TIME}"]
    lines += [f"comm: {comm}", f"cmdline: {cmdline}"] if comm else []
    lines += ["gpu-initialized: 1"] * (generation >= 6)
    chip = f"{generation}.3.0.2" if version == "6.1" else f"0{generation}030002"
    lines += [f"revision: {generation * 100 + 30 if generation < 7 else 0} ({chip})"]
    if fault is not None:
        lines += ["fault-info:", "  - ttbr0=0000000123456000", f"  - iova={fault:016x}"]
        lines += ["  - dir=WRITE", "  - type=TRANSLATION", "  - source=CCU"]
        if version == "7.3":
            lines += ["pgtable-fault-info:", "  - ttbr0: 0000000123456000", "  - asid: 0"]
            lines += ["vm-log:", "  - unmap:1: 0x0000000000001000-0x0000000000002000"]
    lines += ["rbbm-status: 0x00800005", "ringbuffer:"]
    for index, (last, retired) in enumerate(fences):
        lines += [f"  - id: {index}", f"    iova: {0x10000 * (index + 1):#018x}"]
        lines += [f"    last-fence: {last}", f"    retired-fence: {retired}"]
        lines += [f"    rptr: {56 if last == retired else 40}", "    wptr: 56", "    size: 32768"]
        lines += _msm_data(b"ring")
    lines += ["bos:"] * bool(buffers)
    for address, data in buffers.items():
        lines += [f"  - iova: {address:#018x}", f"    size: {len(data) if data else 4096}"]
        lines += ["    flags: 0x20000"] * (version != "6.1")
        lines += [f"    name: {'size: 1':32}", *_msm_data(data)]
    if generation >= 6:
        lines += ["gmu-log:", "    iova: 0x0000000060000000", "    size: 16384"]
        lines += [*_msm_data(b"gmu!"), "gmu-hfi:", "gmu-debug:"]
    lines += ["registers:", "  - { offset: 0x000840, value: 0x00800005 }"]
    if generation >= 6:
        lines += ["registers-gmu:", "indexed-registers:", "  - regs-name: CP_ROQ", "    dwords: 1"]
        lines += [*_msm_data(b"regs"), "shader-blocks:", "clusters:", "debugbus:"]
    return _text(lines)


def msm_display_dump(version):
    lines = [*_msm_header(version), "dpu devcoredump", f"time: {TIME}"]
    for name in ("ctl_0", "intf_1"):
        lines += ["=" * 20 + name + "=" * 16, "0x0 : 00000000 00000001 00000002 00000003"]
    return _text([*lines, "=" * 19 + "dpu drm state" + "=" * 16, "plane[33]: plane-0"])
