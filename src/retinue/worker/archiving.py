"""The background job that `archive` in `retinue.yaml` asks of workers."""

import logging
import random

from temporalio.client import Client

from retinue.definitions.config_file import expand
from retinue.settings import Settings
from retinue.storage import queries
from retinue.storage.store import Store

log = logging.getLogger("retinue")


async def archive_old_runs(settings: Settings, store: Store, temporal: Client) -> None:
    """Archives the runs that are due. Several workers may do so at once."""
    from retinue.integrity.archiving import archive_runs  # late, so that other workers start without it
    from retinue.integrity.locations import locate

    async def connect() -> Client:
        return temporal

    config = settings.config.archive
    assert config
    folder = locate(expand(config.to, where="archive.to in retinue.yaml"), settings.root)
    due = await queries.erasures.due_for_archive(store, config.older_than, config.keep)
    random.shuffle(due)  # so that workers that start together share the runs, and do not each write all of them
    result = await archive_runs(connect, store, due, folder)
    if result.archived:
        log.info("Archived %d of %d due runs to %s", len(result.archived), len(due), folder)
    for run_id, reason in result.left.items():
        if await queries.exports.trace_id(store, run_id):  # otherwise another worker took it
            log.warning("Run %s is due for the archive, and stays. %s", run_id, reason)
