"""Settles the boots that ended without a shutdown."""

import logging

from trio.to_thread import run_sync as in_thread

from ..collect.last_words import SHUT_DOWN
from ..errors import FlightrecError
from ..report import unclean
from ..report.boots import BootRecord
from ..report.store import Store
from ..units import SECOND
from .equipment import Equipment

# journalctl is asked three times, each with a deadline of its own.
_LAST_WORDS_SECONDS = 70

log = logging.getLogger(__name__)


async def settle(equipment: Equipment) -> None:
    storage = equipment.storage
    try:
        for record in await in_thread(storage.store.boot_records):
            if record.id == equipment.recorder.boot_id or not record.is_unclean():
                continue
            if await in_thread(_holds_nothing, storage.store, record):
                # The power went before the daemon had recorded anything.
                await in_thread(record.remove)
                continue
            last_words = await equipment.collectors.run(
                "that boot's journal and pstore",
                "last_words.of_boot",
                _LAST_WORDS_SECONDS,
                boot_id=record.id,
                began=await in_thread(record.began) / SECOND,
            )
            if any(label == SHUT_DOWN for label, _ in last_words.verdict):
                await in_thread(record.end)
                continue
            incident = await in_thread(unclean.store_ending, storage.store, record, last_words)
            log.warning("an earlier boot ended without a shutdown: see incident %s", incident.id)
            if incident.manifest["kind"] == "unclean":
                equipment.announcer.announce(incident.directory, incident.manifest)
        await in_thread(storage.store.forget_old_boots)
    except OSError as error:
        storage.failed(error)
    except FlightrecError as error:
        log.warning("cannot settle an earlier boot: %s", error)
    await storage.trim()


def _holds_nothing(store: Store, record: BootRecord) -> bool:
    boots = (incident.manifest["boot_id"] for incident in store.incidents())
    return not record.start() and not record.has_evidence() and record.id not in boots
