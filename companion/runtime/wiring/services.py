"""Builds the object graph."""

import asyncio
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass

from filelock import FileLock, Timeout

from companion.core.clock import Clock
from companion.core.errors import HomeInUseError, StorageError
from companion.core.events import EventBus
from companion.core.i18n import tr
from companion.core.paths import AppPaths
from companion.core.settings.file import SettingsFile
from companion.core.trusted_clock import TrustedClock
from companion.memory.detection.detector import DisclosureDetector
from companion.memory.erasure.secure_erase import SecureEraser
from companion.memory.index.service import SearchIndex
from companion.memory.profile.ranking_cache import RankingCache
from companion.memory.recall.service import RecallService
from companion.providers.embedding.embedder import LocalEmbedder
from companion.providers.manager import ChatModelFactory, ModelManager
from companion.runtime.wiring.hooks import build_hooks
from companion.store.database import Database
from companion.store.lifecycle import open_store, open_trusted_clock


@dataclass(frozen=True)
class AppServices:
    paths: AppPaths
    clock: Clock
    trusted_clock: TrustedClock
    events: EventBus
    settings: SettingsFile
    db: Database
    models: ModelManager
    embedder: LocalEmbedder
    index: SearchIndex
    recall: RecallService
    detector: DisclosureDetector
    eraser: SecureEraser
    profile_rankings: RankingCache


async def build_services(
    paths: AppPaths, clock: Clock, make_model: ChatModelFactory | None, exit_stack: AsyncExitStack
) -> AppServices:
    """Open all services, registering their cleanup on `exit_stack`."""
    exit_stack.enter_context(lock_data_directory(paths))
    events = EventBus()
    settings = SettingsFile(paths.settings, events)
    trusted_clock = await asyncio.to_thread(open_trusted_clock, paths, clock)
    db = await open_store(paths, clock, events)
    exit_stack.push_async_callback(db.close)
    models = ModelManager(settings, paths, db, clock, make_model)
    exit_stack.push_async_callback(models.close)
    embedder = LocalEmbedder(settings, paths)
    await db.register_hooks(build_hooks(settings, clock))
    index = SearchIndex(db, paths, embedder)
    exit_stack.push_async_callback(index.close)
    recall = RecallService(db, index, embedder, clock, settings)
    detector = DisclosureDetector(db, embedder, settings, clock)
    eraser = SecureEraser(db, index, paths, events)
    return AppServices(
        paths,
        clock,
        trusted_clock,
        events,
        settings,
        db,
        models,
        embedder,
        index,
        recall,
        detector,
        eraser,
        RankingCache(events),
    )


@contextmanager
def lock_data_directory(paths: AppPaths) -> Iterator[None]:
    lock = FileLock(paths.lock, blocking=False, thread_local=False)
    try:
        paths.create_directories()
        lock.acquire()
    except Timeout:
        raise HomeInUseError(tr("Companion is already running."), tr("Quit it, then try again.")) from None
    except OSError as error:
        raise StorageError(
            tr("Companion can't use {folder}: {cause}.").format(folder=paths.data, cause=error.strerror),
            tr("Check that the disk has room and that you may write to that folder."),
        ) from error
    try:
        yield
    finally:
        lock.release()
