"""Creates, schedules and restores backups."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial

from companion.core.types.backups import Backup, BackupReason, BackupsChanged
from companion.core.types.salvage import SalvageReport
from companion.memory.suppression.tombstones import copy_tombstones
from companion.persona import repository
from companion.runtime.store_salvage import build_sound_store, find_intact_backup
from companion.runtime.wiring.services import AppServices
from companion.store import backups
from companion.store.concurrency import run_cancellable
from companion.store.engine import DamagedStoreError
from companion.store.lifecycle import prepare_restore_copy
from companion.store.snapshots import announce_replacement, overwrite_database, replace_content

WorkPause = Callable[[], AbstractAsyncContextManager[None]]
"""Returns a context manager that suspends replies and background loops."""
BACKUP_INTERVAL = timedelta(hours=1)
STARTUP_DELAY = timedelta(minutes=1)
LARGE_STORE_BYTES = 20_000_000
"""A store of at least this size is not backed up until `STARTUP_DELAY` has passed, to keep the first reply fast."""


class BackupService:
    def __init__(self, services: AppServices, pause_work: WorkPause) -> None:
        self._services = services
        self._db = services.db
        self._paths = services.paths
        self._now = services.clock.now
        self._pause_work = pause_work
        self._opened_uptime = services.clock.get_uptime()

    async def create_backup(self, reason: BackupReason = BackupReason.MANUAL) -> None:
        async with self.lock_backups():
            await self._services.eraser.compact_store()
            # Checkpoint now: the checkpoint at close would otherwise make the store look changed since this backup.
            await self._db.run_outside_transaction(lambda writer: writer.execute("PRAGMA wal_checkpoint").fetchall())
            await run_cancellable(partial(backups.create_backup, self._paths, self._now(), reason))
            trusted_time = await asyncio.to_thread(self._services.trusted_clock.read_time)
            await asyncio.to_thread(backups.prune_backups, self._paths, trusted_time)

    async def create_backup_if_due(self) -> None:
        persona = await self._db.read(repository.get_current_persona)
        if persona is not None and await asyncio.to_thread(self._is_backup_due):
            await self.create_backup(BackupReason.AUTOMATIC)

    async def restore_backup(self, backup: Backup) -> None:
        """Back up the current store, then replace its content with `backup`."""
        async with self._pause_work(), self._services.eraser.commit_lock, self.lock_backups():
            temp_copy = await run_cancellable(partial(prepare_restore_copy, backup))
            # Each erasure also stores its tombstones in the backups, so a store too damaged to read loses few.
            with suppress(DamagedStoreError):
                await asyncio.to_thread(copy_tombstones, self._paths.database, temp_copy)
            await self.snapshot_store(BackupReason.RESTORE)
            await replace_content(self._db, temp_copy)
            await asyncio.to_thread(backups.delete_database, temp_copy)
            await self._services.index.rebuild_vector_index()

    async def salvage_store(self) -> SalvageReport:
        """Set aside a copy of the damaged store, and replace its content with what can be salvaged."""
        async with self._pause_work(), self._services.eraser.commit_lock, self.lock_backups():
            backup = await asyncio.to_thread(find_intact_backup, self._paths, self._now())
            replacement = asyncio.ensure_future(self._replace_with_salvage(backup))
            try:
                return await asyncio.shield(replacement)
            finally:
                # The writer can't be interrupted, and views must learn of the replacement even after a cancellation.
                await asyncio.wait([replacement])

    async def _replace_with_salvage(self, backup: Backup | None) -> SalvageReport:
        def copy_and_overwrite(writer: sqlite3.Connection) -> SalvageReport:
            damaged_path = backups.copy_damaged_database(self._paths, self._now())
            with build_sound_store(self._paths, damaged_path, backup, self._now()) as (sound_path, report):
                overwrite_database(writer, sound_path)
            return replace(report, damaged_path=damaged_path)

        # One operation on the writer, so that a message sent meanwhile waits and goes into the sound store.
        report = await self._db.run_outside_transaction(copy_and_overwrite)
        await self._services.index.rebuild_vector_index()
        await self._services.recall.clear_cache()
        await announce_replacement(self._db)
        return report

    async def delete_damaged_copy(self, name: str) -> None:
        """Delete the damaged copy with the file name `name`, to which the user must have agreed."""
        async with self.lock_backups():
            await asyncio.to_thread(backups.delete_damaged_copy, self._paths, name)

    async def run_scheduled_backup(self) -> None:
        running_time = timedelta(seconds=self._services.clock.get_uptime() - self._opened_uptime)
        if running_time >= STARTUP_DELAY or backups.get_database_size(self._paths) < LARGE_STORE_BYTES:
            await self.create_backup_if_due()

    def _is_backup_due(self) -> bool:
        newest = next(iter(backups.list_restorable(self._paths, self._now())), None)
        # Recovery starts from the newest backup, which must not be the state that a restore replaced.
        if not newest or newest.reason is BackupReason.RESTORE:
            return True
        return abs(self._now() - newest.time) >= BACKUP_INTERVAL and not backups.is_current(self._paths, newest)

    @asynccontextmanager
    async def lock_backups(self) -> AsyncIterator[None]:
        """Hold the backup lock, once pending erasures have been applied to every backup."""
        async with self._db.backup_lock:
            await asyncio.to_thread(backups.delete_partial_files, self._paths)
            await self._services.eraser.backup_eraser.finish_jobs()
            try:
                yield
            finally:
                self._services.events.publish(BackupsChanged())

    async def snapshot_store(self, reason: BackupReason) -> None:
        with suppress(DamagedStoreError):
            await self._services.eraser.compact_store()
        try:
            await run_cancellable(partial(backups.create_backup, self._paths, self._now(), reason))
        except DamagedStoreError:
            await self._db.run_outside_transaction(lambda _: backups.copy_damaged_database(self._paths, self._now()))
