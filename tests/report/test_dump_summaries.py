"""A dump is summarised once."""

from flightrec import children
from flightrec.report.dump_summaries import summary_of

DUMP = (
    b"---\nkernel: 6.12.0\nmodule: msm\ntime: 1.5\ncomm: %b\n"
    b"revision: 0 (6.5.1.1)\nrbbm-status: 0x0\n"
)


def test_the_reader_runs_again_only_if_the_dump_or_its_summary_has_changed(tmp_path, monkeypatch):
    dump, runs, run = tmp_path / "devcoredump-0", [], children.run
    monkeypatch.setattr(children, "run", lambda *a, **k: runs.append(a) or run(*a, **k))

    dump.write_bytes(DUMP % b"java")
    first = summary_of(dump)
    assert (summary_of(dump), len(runs)) == (first, 1)
    (tmp_path / "devcoredump-0.summary").write_text("{")
    assert (summary_of(dump), len(runs)) == (first, 2)
    dump.write_bytes(DUMP % b"blender")

    assert "java" in first.text
    assert "blender" in summary_of(dump).text
    assert len(list(tmp_path.iterdir())) == 2
