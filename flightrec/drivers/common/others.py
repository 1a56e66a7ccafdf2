"""Lists the DRM drivers of which flightrec knows only how they appear in a stack."""

from .driver import Driver

DRIVERS = (
    Driver("cirrus", modules=("cirrus", "cirrus_qemu"), functions=("cirrus_pci_", "cirrus_crtc_")),
    Driver("evdi"),
    Driver("gma500", modules=("gma500_gfx",), functions=("gma_", "psb_intel_")),
    Driver("hibmc-drm", functions=("hibmc_",)),
    Driver("hyperv_drm", functions=("hyperv_crtc_", "hyperv_pipe_", "hyperv_plane_")),
    Driver("mediatek-drm", functions=("mtk_crtc_", "mtk_drm_")),
    Driver("meson-drm", functions=("meson_crtc_", "meson_plane_")),
    Driver(
        "sun4i-drm",
        modules=("sun4i_drm", "sun4i_tcon", "sun8i_mixer"),
        functions=("sun4i_crtc_", "sun4i_tcon"),
    ),
    Driver("tegra", modules=("tegra_drm",), functions=("tegra_crtc_", "tegra_dc_", "tegra_drm_")),
    Driver("tidss", functions=("tidss_",)),
    Driver("udl", functions=("udl_",)),
    Driver("vgem", functions=("vgem_",)),
    Driver("vkms", functions=("vkms_",)),
    Driver("xen-front", modules=("drm_xen_front",), functions=("xen_drm_",)),
)
