"""The allowlist, on a fake sysfs in which every card also has every dangerous file."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from flightrec.collect import debugfs
from flightrec.collect.reads import Read
from flightrec.model.evidence import Subject
from flightrec.model.incident import Kind

NEVER = """
    amdgpu_gpu_recover amdgpu_evict_vram amdgpu_evict_gtt amdgpu_test_ib amdgpu_vram amdgpu_iomem
    amdgpu_regs amdgpu_fence_info amdgpu_pm_info amdgpu_gem_info amdgpu_dm_dtn_log
    amdgpu_dm_dmub_fw_state radeon_gpu_reset i915_forcewake_user i915_gpu_info i915_engine_info
    i915_display_info forcewake_all gt0/force_reset gt0/force_reset_sync gt0/uc/guc_log_dump
    eDP-1/i915_psr_sink_status DP-1/i915_psr_status crtc-0/state gpu framebuffer
""".split()
CORE = {"clients", "state"}
AMD = {"amdgpu_firmware_info", "amdgpu_dm_dmub_tracebuffer"}
INTEL_DISPLAY = {"intel_display_caps", "i915_dmc_info", "eDP-1/i915_psr_status"}
INTEL = INTEL_DISPLAY | {"i915_vbt", "gt0/uc/huc_info"}
VIRTIO = {"virtio-gpu-features", "virtio-gpu-irq-fence"}
ALLOWED = {
    "amdgpu": CORE | AMD,
    "i915": CORE | INTEL | {"i915_capabilities", "gt0/uc/guc_info"},
    "xe": CORE | INTEL | {"info"},
    "virtio_gpu": CORE | VIRTIO,
    "radeon": CORE,
    "msm_dpu": {"clients"},
    "stm32-display": {"clients"},
    "vmwgfx": {"clients"},
    "nvidia": {"clients"},
}
SOFTWARE_ONLY = {
    "amdgpu": CORE | {"amdgpu_firmware_info"},
    "i915": CORE | {"i915_capabilities", "intel_display_caps"},
    "xe": CORE | {"intel_display_caps"},
}


def put(path, text="", mode=0o444):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_text(f"{text}\n")
    path.chmod(mode)


def run_kernel(monkeypatch, release):
    monkeypatch.setattr(os, "uname", lambda: SimpleNamespace(release=release))


@pytest.fixture(autouse=True)
def nothing_of_this_machine(sysfs, tmp_path, monkeypatch):
    monkeypatch.setattr(debugfs, "ROOT", tmp_path)
    run_kernel(monkeypatch, "6.12.48+deb13-amd64")


@pytest.fixture
def add_gpu(sysfs):
    def add(driver, minor=0, address="0000:00:02.0", status="active", mounted=True):
        device = sysfs.device(f"pci0000:00/{address}", driver, f"card{minor}")
        put(device / "power/control", "on")
        if status:
            put(device / "power/runtime_status", status)
        dri = sysfs.root / "kernel/debug/dri"
        if mounted:
            for name in set(NEVER).union(*ALLOWED.values()):
                put(dri / address / name)
            for number in (minor, minor + 128):
                (dri / str(number)).symlink_to(address)
        return SimpleNamespace(device=device, directory=dri / str(minor))

    return add


def listed(gpu, **options):
    paths = [read.path for read in debugfs.reads(**options)[0]]
    assert len(paths) == len({path.resolve() for path in paths})
    return {str(p.relative_to(gpu.directory)) for p in paths if p.is_relative_to(gpu.directory)}


def add_display(sysfs, gpu, version, dpms):
    for name, number in zip(("major", "minor", "revision"), version.split("."), strict=True):
        put(gpu.device / "ip_discovery/die/0/DMU/0" / name, number)
    put(sysfs.root / "class/drm/card0-DP-1/enabled", "enabled")
    put(sysfs.root / "class/drm/card0-DP-1/dpms", dpms)


def passed_over(**options):
    return debugfs.reads(**options)[1]


@pytest.mark.parametrize("driver", ALLOWED)
def test_a_driver_gets_only_what_was_vetted_for_it(add_gpu, driver):
    assert listed(add_gpu(driver)) == ALLOWED[driver]


@pytest.mark.parametrize("status", ["suspended", "suspending", "resuming", "error", None])
@pytest.mark.parametrize("driver", SOFTWARE_ONLY)
def test_a_gpu_not_known_to_be_awake_is_not_touched(add_gpu, driver, status):
    assert listed(add_gpu(driver, status=status)) == SOFTWARE_ONLY[driver]


def test_without_runtime_pm_a_gpu_is_awake_unless_powered_off(add_gpu):
    gpu = add_gpu("i915", status="unsupported")
    put(gpu.device / "power_state", "D0")
    assert listed(gpu) == ALLOWED["i915"]
    put(gpu.device / "power_state", "D3cold")
    assert listed(gpu) == SOFTWARE_ONLY["i915"]


def test_each_gpu_is_judged_by_itself(add_gpu):
    awake = add_gpu("i915")
    asleep = add_gpu("xe", 1, "0000:03:00.0", "suspended")
    assert listed(awake) == ALLOWED["i915"]
    assert listed(asleep) == SOFTWARE_ONLY["xe"]
    assert passed_over() == [
        "card1's capabilities, DMC status, PSR status and HuC status: the GPU is asleep",
        "card1's VBT: not known to be safe to read on a discrete GPU",
    ]


@pytest.mark.parametrize(
    ("driver", "left", "names"),
    [
        ("amdgpu", SOFTWARE_ONLY["amdgpu"], "DMUB trace"),
        ("i915", SOFTWARE_ONLY["i915"] | INTEL_DISPLAY, "GuC status, HuC status and VBT"),
        ("xe", CORE | INTEL_DISPLAY | {"info"}, "HuC status and VBT"),
    ],
)
def test_a_reset_is_left_alone(add_gpu, driver, left, names):
    assert listed(add_gpu(driver), resetting=["0000:00:02.0"]) == left
    assert passed_over(resetting=["0000:00:02.0"]) == [f"card0's {names}: the GPU may be resetting"]


def test_the_dmub_trace_needs_a_gpu_that_cannot_fall_asleep(add_gpu):
    gpu = add_gpu("amdgpu")
    put(gpu.device / "power/control", "auto")
    assert listed(gpu) == SOFTWARE_ONLY["amdgpu"]
    assert passed_over() == ["card0's DMUB trace: the GPU could fall asleep during the read"]


@pytest.mark.parametrize(
    ("release", "is_read"),
    [
        ("6.1.0-40-amd64", True),
        ("6.13.0", False),
        ("7.3-rc12", False),
        ("7.3.8", False),
        ("7.3.11+deb13-amd64", True),
        ("7.4.0", False),
    ],
)
def test_the_dmub_trace_needs_a_kernel_that_bounds_it(add_gpu, monkeypatch, release, is_read):
    run_kernel(monkeypatch, release)
    assert ("amdgpu_dm_dmub_tracebuffer" in listed(add_gpu("amdgpu"))) == is_read


@pytest.mark.parametrize("release", ["5.15.0-91-generic", "7.4.0-rc1", "8.0.2"])
@pytest.mark.parametrize("driver", SOFTWARE_ONLY)
def test_an_unread_kernel_gives_only_the_harmless_files(add_gpu, monkeypatch, driver, release):
    run_kernel(monkeypatch, release)
    assert listed(add_gpu(driver)) == SOFTWARE_ONLY[driver]
    (missing,) = passed_over()
    assert missing.endswith(": not known to be safe to read on this kernel")


@pytest.mark.parametrize("release", ["6.1.0-40-amd64", "6.17.4-arch1-1", "7.3.99"])
def test_intels_files_are_read_from_the_oldest_kernel_to_the_newest(add_gpu, monkeypatch, release):
    run_kernel(monkeypatch, release)
    assert listed(add_gpu("i915")) == ALLOWED["i915"]


def test_lockdown_keeps_out_writable_files(add_gpu, sysfs):
    gpu = add_gpu("amdgpu")
    (gpu.directory / "amdgpu_dm_dmub_tracebuffer").chmod(0o644)
    put(sysfs.root / "kernel/security/lockdown", "[none] integrity confidentiality")
    assert listed(gpu) == ALLOWED["amdgpu"]
    put(sysfs.root / "kernel/security/lockdown", "none [integrity] confidentiality")
    assert listed(gpu) == SOFTWARE_ONLY["amdgpu"]
    assert passed_over() == ["card0's DMUB trace: the kernel is locked down"]


def test_the_layout_of_6_1(add_gpu):
    gpu = add_gpu("i915")
    target = gpu.directory.resolve()
    gpu.directory.unlink()
    target.rename(gpu.directory)
    (gpu.directory / "gt0").rename(gpu.directory / "gt")
    assert listed(gpu) == {name.replace("gt0", "gt") for name in ALLOWED["i915"]}


def test_gts_under_a_tile_are_listed_once_and_told_apart(add_gpu):
    gpu = add_gpu("xe")
    put(gpu.directory / "tile0/gt1/uc/huc_info")
    (gpu.directory / "gt0").rename(gpu.directory / "tile0/gt0")
    for gt in ("gt0", "gt1"):
        (gpu.directory / gt).symlink_to(f"tile0/{gt}")
    titles = [read.title for read in debugfs.reads()[0] if read.path.name == "huc_info"]
    assert titles == ["card0 gt0 HuC status", "card0 gt1 HuC status"]
    assert passed_over(resetting=["0000:00:02.0"]) == [
        "card0's HuC status and VBT: the GPU may be resetting"
    ]


def test_what_is_unreadable_in_a_report_is_kept_as_a_file(add_gpu):
    add_gpu("i915")
    add_gpu("amdgpu", 1, "0000:03:00.0")
    files = [read.title for read in debugfs.reads()[0] if read.form == "binary"]
    assert files == ["card0 VBT", "card1 DMUB trace"]


def test_a_link_under_an_allowed_name_is_not_followed(add_gpu):
    gpu = add_gpu("radeon")
    (gpu.directory / "state").unlink()
    (gpu.directory / "state").symlink_to("radeon_gpu_reset")
    assert listed(gpu) == {"clients"}


def test_a_file_that_the_gpu_lacks_is_not_missed(add_gpu):
    gpu = add_gpu("amdgpu", status="suspended")
    (gpu.directory / "amdgpu_dm_dmub_tracebuffer").unlink()
    assert passed_over() == []


@pytest.mark.parametrize("mounted", [True, False])
def test_amd_firmware_comes_from_sysfs_only_without_debugfs(add_gpu, mounted):
    gpu = add_gpu("amdgpu", status="suspended", mounted=mounted)
    versions = [gpu.device / "vbios_version", gpu.device / "fw_version/smc_fw_version"]
    for path in (*versions, gpu.device / "fw_version/new_fw_version", gpu.device / "usbc_pd_fw"):
        put(path)
    paths = [read.path for read in debugfs.reads()[0] if read.title == "card0 firmware"]
    assert paths == ([gpu.directory / "amdgpu_firmware_info"] if mounted else versions)


def test_debugfs_is_missed_once_and_only_with_a_gpu(add_gpu):
    assert debugfs.reads() == ([], [])
    add_gpu("i915", mounted=False)
    add_gpu("xe", 1, "0000:03:00.0", mounted=False)
    assert debugfs.reads() == ([], ["debugfs: it is not mounted"])


def test_debugfs_that_cannot_be_entered(add_gpu, sysfs):
    add_gpu("amdgpu")
    # Unlike a mode, this stops root too.
    (debug := sysfs.root / "kernel/debug").rename(sysfs.root / "elsewhere")
    debug.touch()

    assert debugfs.reads() == ([], ["debugfs: it cannot be entered (Not a directory)"])


def test_a_card_without_a_directory(add_gpu):
    add_gpu("i915").directory.unlink()
    assert debugfs.reads() == ([], ["card0's debugfs files: there are none"])


def test_nvidias_version_needs_neither_a_card_nor_debugfs():
    put(debugfs.ROOT / "proc/driver/nvidia/version")
    assert debugfs.reads() == (
        [Read("NVIDIA driver", debugfs.ROOT / "proc/driver/nvidia/version")],
        [],
    )


def test_listing_opens_nothing_in_debugfs(add_gpu, monkeypatch):
    gpu = add_gpu("i915")
    opened = []
    real_open = Path.open

    def recording_open(path, *arguments, **options):
        opened.append(path)
        return real_open(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", recording_open)
    debugfs.reads()
    assert gpu.device / "power/runtime_status" in opened
    assert not [path for path in opened if path.is_relative_to(gpu.directory.parent)]


@pytest.mark.parametrize(
    ("version", "dpms", "resetting", "why"),
    [
        ("3.1.2", "On", [], None),
        ("3.1.4", "On", [], "not known to be safe to read on this display hardware"),
        ("3.5.0", "On", [], "not known to be safe to read on this display hardware"),
        ("3.1.2", "Off", [], "no screen is lit, so the GPU could fall asleep"),
        ("3.1.2", "On", ["0000:00:02.0"], "the GPU may be resetting"),
    ],
)
def test_the_dtn_log_is_read_only_where_that_is_safe(add_gpu, sysfs, version, dpms, resetting, why):
    add_display(sysfs, add_gpu("amdgpu"), version, dpms)

    reads, missing = debugfs.live_files(Subject("boot", unsafe_devices=resetting))

    assert [read.path.name for read in reads] == ([] if why else ["amdgpu_dm_dtn_log"])
    assert missing == ([f"card0's DTN log: {why}"] if why else [])
    wanted = [kind for kind in Kind if debugfs.has_live_files(Subject("boot", kind=kind))]
    assert wanted == [Kind.DISPLAY, Kind.REQUESTED]


@pytest.mark.parametrize(
    ("release", "mask", "why"),
    [
        ("7.3.8", 0x2, None),
        ("7.3.8", 0x402, "a read can crash the kernel while HDMI FRL is turned on"),
        ("6.9.0", 0x2, "not known to be safe to read on this kernel"),
        ("7.4.0", 0x2, "not known to be safe to read on this kernel"),
    ],
)
def test_the_dtn_log_needs_code_that_was_read(add_gpu, sysfs, monkeypatch, release, mask, why):
    add_display(sysfs, add_gpu("amdgpu"), "3.2.0", "On")
    put(sysfs.root / "module/amdgpu/parameters/dcfeaturemask", mask)
    run_kernel(monkeypatch, release)

    reads, missing = debugfs.live_files(Subject("boot"))

    assert (len(reads), missing) == ((0, [f"card0's DTN log: {why}"]) if why else (1, []))
