"""Finds the job that an incident is about, in a snapshot that has just been saved."""

from ...activity import stored, stuck
from ...activity.model import Job
from ...detect.grouping import Group
from ...store.snapshots import Snapshot

# Their GPU is one device, and their scheduler or their log lines may name another of the chip.
_COMPONENT_DRIVERS = ("msm", "etnaviv")


def stuck_job_in(snapshot: Snapshot, group: Group) -> Job | None:
    verdict = group.verdict
    if group.is_glitch or not snapshot.info.activity:
        return None
    jobs = stored.jobs((snapshot.data, snapshot.info.activity))
    if verdict.kind not in ("hang", "fault"):
        # A frame can wait for any GPU's work.
        return stuck.stuck_job(jobs, group.lead_time)
    if verdict.device and verdict.driver not in _COMPONENT_DRIVERS:
        jobs = (job for job in jobs if job.device == verdict.device)
    least_ns = stuck.IN_A_HANG_NS if verdict.kind == "hang" else stuck.OTHERWISE_NS
    return stuck.stuck_job(jobs, group.lead_time, least_ns=least_ns, signal=verdict.signal)
