"""Adds and removes sources, and schedules their sync, file watchers and model extraction."""

import asyncio
from functools import partial
from pathlib import Path

from companion.core.errors import InputError
from companion.core.events import ChangeTopic, ProgressCallback, RowsChanged
from companion.core.i18n import tr
from companion.core.settings.file import SettingsChanged
from companion.core.text import sanitize_text
from companion.core.types.imports import ReadOptions
from companion.core.types.workspace import SyncReport
from companion.importing.documents import SUFFIXES, read_text
from companion.memory.consolidate.session_queue import list_persona_ids
from companion.memory.workspace import sources
from companion.memory.workspace.file_watcher import DirectoryWatcher
from companion.memory.workspace.screening import screen_stored_sources
from companion.memory.workspace.sync import DirectorySynchronizer
from companion.runtime.loops.loop import BackgroundLoop
from companion.runtime.loops.source_worker import SourceWorker
from companion.runtime.wiring.services import AppServices

SYNC_SECONDS = 300
"""The polling interval for changes that raise no file system event, such as those on a network drive."""
EXTRACTION_SECONDS = 60


class WorkspaceService:
    def __init__(self, services: AppServices) -> None:
        self._db = services.db
        paths = services.paths
        app_directories = [directory.resolve() for directory in (paths.data, paths.config, paths.logs, paths.models)]
        self._synchronizer = DirectorySynchronizer(services.db, read_text, SUFFIXES, app_directories)
        self._worker = SourceWorker(services)
        self._sync_lock = asyncio.Lock()
        self._watchers: dict[Path, DirectoryWatcher] = {}
        self._sync_loop = BackgroundLoop(self._sync_watched_directories, SYNC_SECONDS, services.events)
        self._extraction_loop = BackgroundLoop(self._worker.process_sources, EXTRACTION_SECONDS, services.events)
        # Restoring a backup or an export can bring back sources that were never screened.
        screening_loop = BackgroundLoop(lambda: screen_stored_sources(self._db), SYNC_SECONDS, services.events)
        services.events.subscribe(
            RowsChanged, lambda event: screening_loop.request_run() if event.has_topic(ChangeTopic.SOURCE) else None
        )
        self.loops = (screening_loop, self._sync_loop, self._extraction_loop)
        services.events.subscribe(SettingsChanged, lambda _: self._retry_extraction())

    async def add_directory(
        self,
        persona_id: int | None,
        path: Path,
        *,
        watch: bool = True,
        import_id: int | None = None,
        on_progress: ProgressCallback | None = None,
    ) -> SyncReport:
        """Register `path` if it is new, and sync it. A `persona_id` of None shares it with all personas."""
        path = await asyncio.to_thread(self._validate_directory, path)
        directory_id = await self._db.write(sources.register_directory, persona_id, path, watch, import_id)
        self._sync_loop.request_run()
        return await self.sync_directory(directory_id, on_progress)

    async def sync_directory(self, directory_id: int, on_progress: ProgressCallback | None = None) -> SyncReport:
        async with self._sync_lock:
            report = await self._synchronizer.sync_directory(directory_id, on_progress)
        if report.added or report.changed:
            self._extraction_loop.request_run()
        return report

    async def remove_directory(self, directory_id: int) -> None:
        """Delete the directory's sources and everything that only they support. Files on disk are not modified."""
        async with self._sync_lock:
            await self._db.write_undoable(tr("Remove folder"), sources.remove_directory, directory_id)
        self._sync_loop.request_run()

    async def add_document(
        self, persona_id: int, path: Path, import_id: int | None = None, options: ReadOptions | None = None
    ) -> SyncReport:
        path = await asyncio.to_thread(path.resolve)
        contents = await asyncio.to_thread(sources.read_file, path, partial(read_text, options=options))
        report = await self._db.write(sources.store_document, persona_id, path, contents, import_id)
        self._extraction_loop.request_run()
        return report

    async def close(self) -> None:
        await self._update_watchers(set())

    def _validate_directory(self, path: Path) -> Path:
        path = path.resolve()
        if not path.is_dir() or sanitize_text(str(path)) != str(path):
            raise InputError(tr("{path} is not a folder that can be read.").format(path=sanitize_text(str(path))))
        if any(map(path.is_relative_to, self._synchronizer.app_directories)):
            raise InputError(tr("{path} is one of Companion's own folders.").format(path=path))
        return path

    def _retry_extraction(self) -> None:
        self._worker.reset_retries()
        self._extraction_loop.request_run()

    async def _sync_watched_directories(self) -> None:
        owner_ids = [None, *await self._db.read(list_persona_ids)]
        directories = [
            entry
            for entry in await self._db.read(sources.list_directories)
            if entry.watched and entry.persona_id in owner_ids
        ]
        await self._update_watchers({entry.path for entry in directories})
        for directory in directories:
            await self.sync_directory(directory.id)

    async def _update_watchers(self, paths: set[Path]) -> None:
        for path in [path for path, watcher in self._watchers.items() if path not in paths or not watcher.is_alive]:
            await asyncio.to_thread(self._watchers.pop(path).stop)
        loop = asyncio.get_running_loop()
        for path in paths - self._watchers.keys():
            self._watchers[path] = DirectoryWatcher(
                path, self._synchronizer.app_directories, lambda: loop.call_soon_threadsafe(self._sync_loop.request_run)
            )
