"""Describes virtio_gpu, the driver of a virtual machine's GPU.

The rules follow virtgpu_vq.c.
"""

from .common.driver import ANY_KERNEL, DebugFile, Driver, Fdinfo
from .common.rule import CAUSE, fault

_RULES = (
    fault(
        r"response (?P<error>0x12[0-9a-f]{2}) \(command (?P<command>0x[0-9a-f]{1,4})\)",
        CAUSE,
        "command-{command}-error-{error}",
        unprefixed=True,
    ),
)

DRIVER = Driver(
    "virtio_gpu",
    rules=_RULES,
    functions=("virtio_gpu_",),
    buses=("virtio-mmio", "virtio-pci"),
    debugfs=(
        DebugFile("features", "virtio-gpu-features", kernels=ANY_KERNEL),
        DebugFile("fences", "virtio-gpu-irq-fence", kernels=ANY_KERNEL),
    ),
    fdinfo=Fdinfo.EMPTY,
    has_own_scheduler=True,
    tracepoints=("virtio_gpu/*",),
)
