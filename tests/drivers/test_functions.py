"""Whose a frame of a kernel stack is."""

import pytest

from flightrec import drivers


@pytest.mark.parametrize(
    ("function", "module", "owner"),
    [
        ("dc_state_release", "amdgpu", "amdgpu"),
        ("_nv000123kms", "nvidia_modeset", "nvidia"),
        ("work", "rockchipdrm", "rockchip-drm"),
        ("work", "bochs", "bochs-drm"),
        ("work", "drm_xen_front", "xen-front"),
        ("work", "evdi", "evdi"),
        ("amdgpu_dm_atomic_commit_tail", None, "amdgpu"),
        ("__i915_request_commit", None, "i915"),
        ("intel_atomic_commit_tail", None, "i915"),
        ("msm_gem_free_object", None, "msm"),
        ("kbase_jd_submit", None, "mali"),
        ("vkms_composer_worker", None, "vkms"),
        ("drm_ioctl", None, ""),
        ("work", "gpu_sched", ""),
        ("i915_gem_like", "snd_hda_core", None),
    ],
)
def test_a_frame_is_known_by_its_module_or_else_its_function(function, module, owner):
    assert drivers.of_function(function, module) == owner


@pytest.mark.parametrize(
    "function",
    """
    intel_idle intel_pstate_update_util intel_pmu_handle_irq intel_uncore_init intel_iommu_map_pages
    i915_component_master_match msm_serial_probe msm_gpio_irq_handler xen_hypercall_pv
    virtio_dev_probe vmware_sched_clock vboxsf_read_folio hyperv_flush_tlb_multi pvr2_hdw_create
    rockchip_pcie_probe tegra_i2c_xfer meson_mmc_irq mtk_spi_interrupt nv_probe psb_period_show
    """.split(),
)
def test_other_subsystems_are_no_gpu_drivers(function):
    assert drivers.of_function(function, None) is None
