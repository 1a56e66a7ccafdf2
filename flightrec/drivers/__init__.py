"""The kernel's own lines about failures, in one table for each driver.

Rules only decide when to save a report, so reworded text costs at worst one report.
"""

from . import (
    amdgpu,
    asahi,
    etnaviv,
    i915,
    lima,
    msm,
    nouveau,
    nvidia,
    panfrost,
    panthor,
    powervr,
    radeon,
    v3d,
    vc4,
    virtio_gpu,
    vmwgfx,
    xe,
)
from .common import intel
from .common.rule import Rule

BY_DRIVER: dict[str, tuple[Rule, ...]] = {
    "amdgpu": amdgpu.RULES,
    "asahi": asahi.RULES,
    "etnaviv": etnaviv.RULES,
    "i915": i915.RULES + intel.RULES,
    "lima": lima.RULES,
    "msm": msm.RULES,
    "nouveau": nouveau.RULES,
    "nvidia": nvidia.RULES,
    "panfrost": panfrost.RULES,
    "panthor": panthor.RULES,
    "powervr": powervr.RULES,
    "radeon": radeon.RULES,
    "v3d": v3d.RULES,
    "vc4": vc4.RULES,
    "virtio_gpu": virtio_gpu.RULES,
    "vmwgfx": vmwgfx.RULES,
    "xe": xe.RULES + intel.RULES,
    # These have no lines of their own, but are GPUs when they fail to suspend or resume.
    "ast": (),
    "mgag200": (),
    "qxl": (),
    "vboxvideo": (),
}

# Every line that a rule matches has one of these, in some case. Most lines of a log have none.
KEYWORDS = (
    "coredump",
    "cs slot",
    "error",
    "fail",
    "fatal",
    "fault",
    "hang",
    "hung",
    "illegal",
    "killed",
    "link train",
    "lost",
    "lockup",
    "notification",
    "nvrm",
    "offending",
    "pbdma",
    "pm: ",
    "process",
    "recover",
    "reset",
    "respon",
    "returns",
    "smu",
    "stalled",
    "stuck",
    "time",
    "trap",
    "underrun",
    "wedged",
    "xid",
)
