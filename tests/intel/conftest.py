import os

import pytest

from ..helpers.intel.rig import Rig


@pytest.fixture(scope="session")
def rig(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    # Each worker's directory is inside the run's, where they can share what they build.
    return Rig((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "intel-rig")
