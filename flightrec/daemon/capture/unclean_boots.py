"""Settles the boots that ended without a shutdown."""

import logging

from trio.to_thread import run_sync as in_thread

from ...collect.previous_boot import SHUT_DOWN
from ...errors import FlightrecError
from ...store import unclean_end
from ...store.boots import BootRecord
from ...store.incidents import Store
from ...units import SECOND
from .context import Context

# journalctl is asked three times, each with a deadline of its own.
_LAST_WORDS_SECONDS = 70

log = logging.getLogger(__name__)


async def settle(context: Context) -> None:
    storage = context.storage
    try:
        for record in await in_thread(storage.store.boot_records):
            if record.id == context.recorder.boot_id or not record.is_unclean():
                continue
            if await in_thread(_holds_nothing, storage.store, record):
                # The power went before the daemon had recorded anything.
                await in_thread(record.remove)
                continue
            remains = await context.collectors.run(
                "that boot's journal and pstore",
                "previous_boot.of_boot",
                _LAST_WORDS_SECONDS,
                boot_id=record.id,
                began=await in_thread(record.began) / SECOND,
            )
            if any(label == SHUT_DOWN for label, _ in remains.verdict):
                await in_thread(record.end)
                continue
            incident = await in_thread(unclean_end.store_ending, storage.store, record, remains)
            log.warning("an earlier boot ended without a shutdown: see incident %s", incident.id)
            if incident.manifest["kind"] == "unclean":
                context.announcer.announce(incident.directory, incident.manifest)
        await in_thread(storage.store.forget_old_boots)
    except OSError as error:
        storage.failed(error)
    except FlightrecError as error:
        log.warning("cannot settle an earlier boot: %s", error)
    await storage.trim()


def _holds_nothing(store: Store, record: BootRecord) -> bool:
    boots = (incident.manifest["boot_id"] for incident in store.incidents())
    return not record.start() and not record.has_evidence() and record.id not in boots
