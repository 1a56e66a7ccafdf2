"""Blind spots follow the drivers that are loaded."""

from flightrec.backends import Health, blind_spots


def test_blind_spots_are_those_of_the_loaded_driver(sysfs):
    sysfs.device("gpu0", "nouveau", card="card0")

    probed = " ".join(blind_spots.describe(Health(), is_full=False))
    (in_full,) = blind_spots.describe(
        Health(sees_guarded_messages=True, sees_commits=True), is_full=True
    )

    assert "nearly all of nouveau's" in probed
    assert "mask full" in probed
    assert "amdgpu" not in probed
    assert "nouveau.debug" in in_full
