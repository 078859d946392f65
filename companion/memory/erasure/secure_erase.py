"""Finishes erasures: removes the deleted bytes from the database and the indexes, and replays the jobs in backups."""

import asyncio
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial

from companion.core.errors import StorageError
from companion.core.events import BackgroundFailure, EventBus
from companion.core.i18n import tr
from companion.core.paths import AppPaths
from companion.core.types.backups import Backup, BackupsChanged
from companion.core.types.erasure import ErasureProgress
from companion.memory.erasure.job_replay import KnownWords, rewrite_backup, search_backup
from companion.memory.erasure.jobs import ErasureJob, JobFile
from companion.memory.erasure.persona_purge import copy_without_personas, delete_or_detach_personas
from companion.memory.index.service import SearchIndex
from companion.store import backups
from companion.store.concurrency import map_concurrently, run_cancellable
from companion.store.database import Database
from companion.store.engine import DamagedStoreError
from companion.store.hooks import Hook
from companion.store.state import get_state, set_state
from companion.store.temp_directories import create_temp_directory
from companion.store.transaction import Transaction

ERASE_PENDING_KEY = "unfinished scrub"
"""Set while the database's free pages or the vector index may hold erased data."""
CHECKPOINT_ATTEMPTS = 6


class BackupEraser:
    """Replays the stored jobs. It needs no open store, so that recovery can run it before it reads a backup."""

    def __init__(self, paths: AppPaths, hooks: Sequence[Hook], events: EventBus) -> None:
        self.job_file = JobFile(paths.erasure_jobs)
        self.known_words: KnownWords = {}
        self._paths = paths
        self._hooks = [hook for hook in hooks if hook.on_backups]
        self._events = events

    async def finish_jobs(self) -> None:
        """Apply every stored job to every restorable backup. The caller must hold the backup lock."""
        while jobs := await asyncio.to_thread(self.job_file.read_jobs):
            await asyncio.to_thread(backups.delete_partial_files, self._paths)
            await self._erase_from_backups(jobs, await asyncio.to_thread(backups.list_restorable, self._paths))
            for job in jobs:
                await asyncio.to_thread(self.job_file.remove_job, job)
                for key in (key for keys, _ in job.phrase_variants for key in keys):
                    self.known_words.pop(key, None)

    async def announce_jobs(self) -> None:
        """Publish the progress of the stored jobs, if there are any."""
        if jobs := await asyncio.to_thread(self.job_file.read_jobs):
            self._publish_progress(jobs, await asyncio.to_thread(backups.list_restorable, self._paths))

    def _publish_progress(self, jobs: list[ErasureJob], targets: list[Backup], has_failed: bool = False) -> None:
        done = sum(all(backup.path.name in job.finished_backups for job in jobs) for backup in targets)
        self._events.publish(ErasureProgress(done, len(targets), has_failed))

    async def _erase_from_backups(self, jobs: list[ErasureJob], targets: list[Backup]) -> None:
        async def erase_and_record(backup: Backup) -> None:
            pending_jobs = [job for job in jobs if backup.path.name not in job.finished_backups]
            await self._erase_from_backup(backup, pending_jobs)
            for job in pending_jobs:
                job.finished_backups = job.finished_backups | {backup.path.name}
                await asyncio.to_thread(self.job_file.add_job, job)
            self._publish_progress(jobs, targets)

        self._publish_progress(jobs, targets)
        try:
            await map_concurrently(erase_and_record, targets)
        except Exception:
            self._publish_progress(jobs, targets, has_failed=True)
            raise
        self._events.publish(BackupsChanged())

    async def _erase_from_backup(self, backup: Backup, jobs: list[ErasureJob]) -> None:
        try:
            matching_jobs = []
            for job in jobs:
                if await run_cancellable(partial(search_backup, backup.path, job, self.known_words)):
                    matching_jobs.append(job)
                    if not job.has_match:
                        # After a crash, a search would miss deleted bytes that the backup still holds.
                        job.has_match = True
                        await asyncio.to_thread(self.job_file.add_job, job)
            if matching_jobs:
                await rewrite_backup(backup.path, matching_jobs, self.known_words, self._hooks)
        except DamagedStoreError:
            await asyncio.to_thread(backups.quarantine_database, self._paths, backup.path, backup.time)
            message = tr(
                "The backup {name} is damaged, so nothing could be erased from it. It is set aside. "
                "Erase the words again to see whether it holds them, and to delete it."
            )
            self._events.publish(BackgroundFailure(message.format(name=backup.path.name)))


class SecureEraser:
    def __init__(self, db: Database, index: SearchIndex, paths: AppPaths, events: EventBus) -> None:
        self.backup_eraser = BackupEraser(paths, db.hooks, events)
        self.commit_lock = asyncio.Lock()
        """Held while an erasure is committed and during a restore or a salvage, which could revert it."""
        self._db = db
        self._index = index
        self._paths = paths

    async def finish_erasures(self) -> None:
        """Complete every pending erasure. Resumes after a restart."""
        async with self._db.backup_lock:
            await self.backup_eraser.announce_jobs()
            try:
                await self.compact_store()
            finally:
                await self.backup_eraser.finish_jobs()

    async def compact_store(self) -> None:
        """Rebuild the indexes and vacuum the database if an erasure is pending."""
        if request_id := await self._db.read(get_state, ERASE_PENDING_KEY):
            await self._index.purge_keywords()
            await self._index.rebuild_vector_index()
            await self._db.run_outside_transaction(_vacuum_and_checkpoint)
            await self._db.write(_complete_compaction, request_id)

    async def purge_personas(self, created_at_by_id: Mapping[int, float]) -> None:
        """Remove the personas from the database, and queue their removal from the backups."""

        def delete_and_request_compaction(tx: Transaction) -> set[int]:
            request_compaction(tx)
            return delete_or_detach_personas(tx, created_at_by_id)

        async with self.commit_lock:
            job = ErasureJob(personas=dict(created_at_by_id), has_match=True)
            await asyncio.to_thread(self.backup_eraser.job_file.add_job, job)
            persona_ids = await self._db.write(delete_and_request_compaction)
            await self._db.clear_undo_history()
            if persona_ids:
                await self._db.run_outside_transaction(partial(self._replace_without_personas, persona_ids))
                # A compaction that ran just before the replacement has left the persona's vectors in the index.
                await self._db.write(request_compaction)

    def _replace_without_personas(self, persona_ids: set[int], writer: sqlite3.Connection) -> None:
        with create_temp_directory(self._paths.data) as directory:
            copy_path = directory / self._paths.database.name
            copy_without_personas(persona_ids, self._paths.database, copy_path)
            with closing(sqlite3.connect(copy_path)) as copy:
                copy.backup(writer)


def request_compaction(tx: Transaction) -> None:
    set_state(tx, ERASE_PENDING_KEY, 1 + (get_state(tx, ERASE_PENDING_KEY) or 0))


def _complete_compaction(tx: Transaction, request_id: int) -> None:
    """An erasure committed during the compaction has changed the value, and needs another one."""
    if get_state(tx, ERASE_PENDING_KEY) == request_id:
        set_state(tx, ERASE_PENDING_KEY, False)


def truncate_wal(connection: sqlite3.Connection) -> bool:
    """Return False if a reader prevented the checkpoint."""
    is_blocked, *_pages = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    return not is_blocked


def _vacuum_and_checkpoint(connection: sqlite3.Connection) -> None:
    """`secure_delete` zeroes a deleted row, but not the copies left when SQLite moved it between pages."""
    connection.execute("VACUUM")
    if not any(truncate_wal(connection) for _ in range(CHECKPOINT_ATTEMPTS)):
        raise StorageError(
            tr(
                "The words are erased, but another program is reading Companion's database, "
                "so traces remain in its log."
            ),
            tr("Close that program. Companion will then clear them by itself."),
        )
