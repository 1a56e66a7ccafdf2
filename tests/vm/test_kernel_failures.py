"""Real oopses and hung tasks, in DRM and beside it. They taint their guest, and so end it."""

import pytest

from ..helpers.reports import first_screen
from ..helpers.vm.guest import Guest


@pytest.mark.parametrize(
    "kernel",
    [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in ("6.1", "built-in-drm")],
)
def test_an_oops_is_a_hang_only_if_its_stack_is_in_drm(boot, kernel):
    guest = boot(kernel, kernel, Guest.install_wheel)
    guest.fresh_daemon()
    try:
        guest.attempt("sh -c 'echo oops elsewhere > /dev/fr_test'")
        guest.kernel_does(f"log 3:i915 {guest.gpu}: [drm] *ERROR* a line that no rule has")
        before = guest.run("flightrec dump")
        guest.attempt("sh -c 'echo oops in DRM > /dev/fr_test'")
        (incident,) = guest.wait_for_capture()
        report = guest.run("flightrec dump")
    finally:
        guest.kill()

    assert before.startswith("flightrec report: no recent incident")
    assert "NULL pointer dereference" in before
    assert "a line that no rule has" in first_screen(before)
    assert incident["signature"] == "virtio_gpu/hang/oops-drm_mode_vrefresh"
    assert (incident["process"], incident["device"]) == ("sh", guest.gpu)
    assert report.startswith("flightrec report: GPU hang (kernel oops in the driver) on card0")


@pytest.mark.kernels("newest")
def test_a_task_that_hangs_in_drm_is_a_hang(guest):
    guest.any_daemon()
    guest.run("sysctl kernel.hung_task_timeout_secs=2; /opt/rig/commit stuck frame &> /dev/null &")
    try:
        guest.run("until grep -qs hung-task /var/lib/flightrec/*/*/manifest.json; do sleep 1; done")
    finally:
        guest.run("sysctl kernel.hung_task_timeout_secs=120; echo signal-fence > /dev/fr_test")

    (incident,) = guest.wait_for_capture()
    assert incident["signature"].startswith("virtio_gpu/hang/hung-task-drm_")
