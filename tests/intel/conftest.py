import pytest

from ..helpers.intel.logger import Logger, build


@pytest.fixture
def logger(rig, tmp_path):
    return Logger(rig, tmp_path)


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    return build("raw.c", tmp_path_factory.mktemp("raw") / "raw")
