"""Opens, creates and replaces the database file without losing existing data on failure."""

import asyncio
import secrets
import threading
from pathlib import Path

from companion.core.clock import Clock
from companion.core.events import EventBus
from companion.core.paths import AppPaths
from companion.core.trusted_clock import TrustedClock
from companion.core.types.backups import Backup, BackupReason
from companion.store import backups, schema
from companion.store.database import Database
from companion.store.engine import open_connection
from companion.store.integrity import probe_startup_tables, read_revision
from companion.store.snapshots import copy_database, validate_and_upgrade
from companion.store.temp_directories import delete_temp_directories


async def open_store(paths: AppPaths, clock: Clock, events: EventBus) -> Database:
    """Open the database, backing it up before a migration. Create it only if no backup exists either."""
    await asyncio.to_thread(delete_temp_directories, paths.data)
    if not paths.database.exists() and not backups.list_backups(paths):
        await create_empty_database(paths, clock)
    if await asyncio.to_thread(read_revision, paths.database) in schema.REVISIONS[:-1]:
        await asyncio.to_thread(backups.create_backup, paths, clock.now(), BackupReason.UPDATE)
    await asyncio.to_thread(probe_startup_tables, paths.database)
    return await Database.open(paths.database, clock, events)


def open_trusted_clock(paths: AppPaths, clock: Clock) -> TrustedClock:
    """A data directory with no clock state starts from the time of its newest backup. Blocking."""
    now = clock.now()
    initial_time = next((backup.time for backup in backups.list_backups(paths, now) if backup.time <= now), now)
    return TrustedClock(clock, paths.clock_state, initial_time)


async def create_empty_database(paths: AppPaths, clock: Clock) -> None:
    """Create the database under a temporary name, so that a crash leaves no partial file that looks corrupt."""
    temp_path = paths.database.with_suffix(".new")
    backups.delete_database(temp_path)
    await (await Database.open(temp_path, clock, EventBus())).close()
    install_database(paths, temp_path, clock)


def prepare_restore_copy(backup: Backup, stop_event: threading.Event | None = None) -> Path:
    """Return a temporary copy of `backup` migrated to the current schema, owned by the caller. Blocking."""
    temp_path = backup.path.with_suffix(".part")
    backups.delete_database(temp_path)
    read_revision(backup.path)
    copy_database(backup.path, temp_path, stop_event)
    validate_and_upgrade(temp_path)
    with open_connection(temp_path) as connection:
        # The index directory named in the backup now holds different vectors under the same ids.
        connection.execute("UPDATE vector_index SET folder = ?", [secrets.token_hex(8)])
        # A purge reaches every backup, so this deletion was undone or can still be. It must not start a purge.
        connection.execute("UPDATE persona SET deleted_at = NULL WHERE NOT purging")
    return temp_path


def install_database(paths: AppPaths, temp_path: Path, clock: Clock) -> Path | None:
    """Replace the closed database with `temp_path`. Return where the old one was quarantined, if any. Blocking."""
    has_files = backups.has_database_files(paths.database)
    quarantine_path = backups.quarantine_database(paths, paths.database, clock.now()) if has_files else None
    temp_path.replace(paths.database)
    return quarantine_path
