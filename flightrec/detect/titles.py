"""Says what a report and `inspect` call an incident."""

from ..model.incident import SUSPEND_FAILED, Kind, Verdict

_BY_KIND = {
    Kind.HANG: "GPU hang",
    Kind.FAULT: "GPU fault",
    Kind.DISPLAY: "display failure",
    Kind.REQUESTED: "requested report",
    Kind.UNCLEAN: "unclean shutdown",
    Kind.UNKNOWN: "incident of unknown kind",
}
DOUBT = "some kernels also log this when a program exits, and no dump or reset confirms it"


def title_of(verdict: Verdict) -> str:
    if verdict.failure.endswith(SUSPEND_FAILED):
        return "refused suspend"
    if verdict.is_glitch:
        return "display glitch"
    return ("possible " if verdict.is_uncertain else "") + _BY_KIND[verdict.kind]
