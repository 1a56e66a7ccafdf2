"""What a report and `inspect` call an incident."""

from ..model import SUSPEND_FAILED, Json

_BY_KIND = {
    "hang": "GPU hang",
    "fault": "GPU fault",
    "display": "display failure",
    "requested": "requested report",
    "unclean": "unclean shutdown",
    None: "incident of unknown kind",
}
DOUBT = "some kernels also log this when a program exits, and no dump or reset confirms it"


def title_of(incident: Json) -> str:
    if (incident["signature"] or "").endswith(SUSPEND_FAILED):
        return "refused suspend"
    if incident.get("glitch"):
        return "display glitch"
    return ("possible " if incident.get("uncertain") else "") + _BY_KIND[incident["kind"]]
