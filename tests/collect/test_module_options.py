"""Options of the graphics modules, from modprobe.d."""

from flightrec.collect import module_options


def test_options_come_from_the_modprobe_files_that_count(sysfs, tmp_path, monkeypatch):
    sysfs.device("gpu0", "amdgpu", card="card0")
    directories = [tmp_path / "etc", tmp_path / "lib"]
    monkeypatch.setattr(module_options, "MODPROBE_DIRECTORIES", directories)
    for directory, text in zip(
        directories,
        (
            "# options amdgpu a=1\noptions amdgpu b=2 \\\n c=3\noptions iwlwifi d=4\n",
            "options amdgpu hidden=1",
        ),
        strict=True,
    ):
        directory.mkdir()
        (directory / "gpu.conf").write_text(text)

    assert module_options.options() == [f"amdgpu b=2 c=3 ({tmp_path}/etc/gpu.conf)"]
