"""Settles the boots that ended without a shutdown."""

import logging

from trio.to_thread import run_sync as in_thread

from ...collect.table import PREVIOUS_BOOT, SERVER_LOGS
from ...errors import FlightrecError
from ...model.evidence import Subject
from ...store import unclean_end
from ...store.boots import BootRecord
from ...store.incidents import Store
from ...units import SECOND
from .context import Context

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
            began, latest = await in_thread(record.began), await in_thread(record.last_checkpoint)
            subject = Subject(
                record.id, boot_began=began / SECOND, servers=latest.servers if latest else None
            )
            remains = await context.collectors.run(PREVIOUS_BOOT, subject)
            if remains.has_shut_down:
                await in_thread(record.end)
                continue
            remains.extend(await context.collectors.run(SERVER_LOGS, subject))
            incident = await in_thread(
                unclean_end.store_ending, storage.store, record, PREVIOUS_BOOT.file, remains
            )
            log.warning("an earlier boot ended without a shutdown: see incident %s", incident.id)
            # One that had a capture was announced in its own boot.
            if not incident.manifest.capture:
                context.announcer.announce(incident)
        await in_thread(storage.store.forget_old_boots)
    except OSError as error:
        storage.failed(error)
    except FlightrecError as error:
        log.warning("cannot settle an earlier boot: %s", error)
    await storage.trim()


def _holds_nothing(store: Store, record: BootRecord) -> bool:
    return not record.start() and not record.has_evidence() and not store.of_boot(record.id)
