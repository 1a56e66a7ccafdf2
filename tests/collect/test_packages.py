import subprocess

from flightrec.collect import packages


def test_a_program_is_named_by_its_package(tmp_path):
    version = subprocess.check_output(["dpkg-query", "-Wf${Version}", "dpkg"], text=True)

    assert packages.of_file("/usr/bin/dpkg-query", 5) == f"dpkg {version}"
    assert packages.of_file("/usr/bin/dpkg-quer*", 5) == ""
    assert packages.of_file(__file__, 5) == ""
