"""The kernel's configuration, wherever a distribution keeps it."""

import gzip
import os

import pytest

from flightrec.linux import kernel_config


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
