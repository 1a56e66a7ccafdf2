"""Files of /sys and /proc that vanish while they are listed."""

import os
import shutil

from flightrec.linux.files import matching


def test_a_directory_that_vanishes_just_before_it_is_listed_is_passed_over(tmp_path, monkeypatch):
    root = tmp_path / "[not a pattern]"
    for process in "123":
        (root / process / "task" / process).mkdir(parents=True)

    def scandir(path, scandir=os.scandir):
        if str(path).endswith("2/task"):
            shutil.rmtree(root / "2")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", scandir)

    assert matching(root, "*/task/*") == [root / "1/task/1", root / "3/task/3"]
