"""What `flightrec check` makes of probes and collectors. vm/test_drivers.py runs it on drivers."""

import json
import socket

import pytest

from flightrec.activity.model import Activity, Buffer, Frame, Job, Owner
from flightrec.collect.table import CHECKED
from flightrec.model.evidence import Evidence, Findings
from flightrec.report.check import of_collector, of_gpu

GPU = {"device": "0000:03:00.0", "driver": "amdgpu", "card": "card1", "pci_id": None}
GAME = Owner(7, "private-game")
JOB = Job(GPU["device"], "gfx", "drm_sched", 1, 1, GAME, 10, 20, 30)
FRAME = Frame(1, 0, GAME, 10, 20)
BUFFER = Buffer(1, 4096, GAME, 10)


@pytest.mark.parametrize(
    ("job", "frame", "buffer", "result"),
    [
        ({}, {}, {}, "works"),
        ({"device": "another"}, {"card": 0}, {"card": 0}, "unseen"),
        ({"started": 5}, {"flipped": 5}, {"size": 0}, "fails"),
        ({"ring": ""}, {"committed": 30}, {"size": 2**63}, "fails"),
    ],
)
def test_a_gpus_activity_must_be_there_and_make_sense(job, frame, buffer, result):
    parts = JOB._replace(**job), FRAME._replace(**frame), BUFFER._replace(**buffer)

    checks = list(of_gpu(GPU, Activity(50, *([part] for part in parts))))

    assert [check.result for check in checks] == [result] * 3
    assert GAME.name not in str(checks)


@pytest.mark.parametrize(
    ("evidence", "has_failed", "result"),
    [
        (Evidence(sections={"card0 state": "its content"}), False, "works"),
        (Evidence(), False, "unseen"),
        (Evidence(missing=["card0's engines: the GPU is asleep"]), False, "partly"),
        (Evidence(missing=["it: no answer within 2 s"]), True, "fails"),
    ],
)
def test_a_collector_is_judged_and_its_content_left_out(evidence, has_failed, result):
    check = of_collector(Findings.of("it", evidence, has_failed=has_failed))

    assert check.result == result
    assert "content" not in check.detail
    assert all(text in check.detail for text in (*evidence.sections, *evidence.missing))


def test_it_names_every_collector_fails_with_a_degraded_daemon_and_stores_nothing(
    daemon, flightrec
):
    is_degraded = flightrec.json("status")["state"] == "degraded"

    text, as_json = flightrec("check"), flightrec("check", "--json")

    result = json.loads(as_json.stdout)
    assert [it["name"] for it in result["collectors"]] == [it.title for it in CHECKED]
    assert "fails" not in [it["result"] for it in result["collectors"]]
    assert any(it["name"] == "recording" for it in result["probes"]) == is_degraded
    has_failed = any(it["result"] == "fails" for it in result["probes"])
    assert (text.returncode, as_json.returncode, text.stderr) == (3 * has_failed,) * 2 + ("",)
    assert socket.gethostname() not in text.stdout.split()
    assert flightrec.json("list") == {"incidents": []}
