"""Lists words that people and machines are named after, but that a report needs as words."""

# With a capital letter, these are more likely to be a person.
GIVEN_NAMES = frozenset("ben bill chip drew grant june mark max may pat ray rob sam will".split())
COMMON_WORDS = GIVEN_NAMES | frozenset(
    """
    root admin administrator user users guest nobody default owner live demo test tests testing
    tester dev devel developer build builder home work office lab main master local localhost
    localdomain host server client desktop laptop state workstation computer machine system box
    mac path email uuid serial ssid edid name none null unknown kiosk media games game gaming gamer

    linux gnu debian ubuntu fedora arch archlinux archiso manjaro gentoo nixos mint opensuse suse
    alpine void pop-os cachyos bazzite steamos raspberrypi android chromeos systemd flatpak snap
    steam steamdeck deck valve proton wine gamescope gnome kde plasma kwin mutter sway weston
    wayland xorg xwayland hyprland cosmic gdm sddm firefox chrome chromium blender kodi mpv vlc
    python mesa vulkan opengl llvm gallium radv anv iris zink flightrec qemu kvm virtio vmware

    amd ati amdgpu radeon ryzen intel i915 nvidia nouveau nova geforce msm adreno mali lima panfrost
    panthor asahi apple etnaviv tegra rockchip v3d vc4 vkms arm arm64 amd64 x86 dell lenovo asus
    acer msi samsung thinkpad framework navi vega polaris raven renoir phoenix rembrandt raphael
    picasso cezanne vangogh sienna tahiti hawaii tonga fiji kepler maxwell pascal volta turing
    ampere hopper blackwell arc core

    gpu cpu apu drm kms dri gem ttm gfx sdma vcn dma dmc guc huc gsc psr dsc mst aux phy pll ddi
    dpcd hdmi edp usb pci pcie acpi bios efi ram rom vram gtt irq mmu iommu smu psp mes ras sam ben
    kernel driver device module firmware debug trace log info warn warning error err crit alert
    notice fault hang reset timeout ring job fence queue engine context process task thread pid
    display screen monitor panel connector encoder crtc plane pipe port link lane mode modes frame
    flip vblank commit atomic state status cursor primary overlay buffer memory page cache clock
    power video audio render compute graphics shader pixel color gamma alpha beta delta scale
    mark trigger journal gap incident report signal note time event source sink bridge hub dock
    max min new old set get add start stop end init boot sleep idle active enable disable read write
    data value type size count rate level flags mask base bus card node net block disk lock sync
    red green blue black white ray sun star zero one two not and the for with from all off out will

    title url secret argument encoded address line nas nfs smb file files storage backup backups
    share shares cloud archive store long short low high young little small large best good new
    west east north south case field fields price rich power powers hall wall bell ward
    post cross sharp swift strong love day march
    van von der den del della des dos das bin ibn san mac
    keyboard mouse touchpad camera webcam receiver wireless controller adapter generic integrated
    composite virtual hid billboard interface consumer control usb2.0 usb3.0 wired connection
    """.split()
)
