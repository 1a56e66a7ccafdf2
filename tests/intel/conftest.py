import os

import pytest

from ..helpers.intel.logger import Logger, build
from ..helpers.intel.rig import Rig


@pytest.fixture(scope="session")
def rig(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    # Each worker's directory is inside the run's, where they can share what they build.
    return Rig((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "intel-rig")


@pytest.fixture
def logger(rig, tmp_path):
    return Logger(rig, tmp_path)


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    return build("raw.c", tmp_path_factory.mktemp("raw") / "raw")
