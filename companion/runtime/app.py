"""The root facade: the only entry point to the runtime for the window and the command line."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, Self

from companion.core.clock import Clock, SystemClock
from companion.core.errors import StorageError
from companion.core.events import ChangeTopic, RowsChanged, UndoChanged
from companion.core.paths import AppPaths
from companion.memory.workspace.screening import screen_stored_sources
from companion.providers.manager import ChatModelFactory
from companion.runtime.facade.backups import BackupFacade
from companion.runtime.facade.chat import ChatFacade
from companion.runtime.facade.consolidation import ConsolidationFacade
from companion.runtime.facade.entities import EntityFacade
from companion.runtime.facade.imports import ImportFacade
from companion.runtime.facade.memories import MemoryFacade
from companion.runtime.facade.models import ModelFacade
from companion.runtime.facade.personas import PersonaFacade
from companion.runtime.facade.proactive import ProactiveFacade
from companion.runtime.facade.profile import ProfileFacade
from companion.runtime.facade.search import SearchFacade
from companion.runtime.facade.tiers import TierFacade
from companion.runtime.facade.voice import VoiceFacade
from companion.runtime.facade.workspace import WorkspaceFacade
from companion.runtime.loops.loop import BackgroundLoop
from companion.runtime.turn.conversation import fail_interrupted_replies
from companion.runtime.wiring.services import AppServices, build_services
from companion.store.state import get_state, set_state

DETECTION_SECONDS = 60


class Companion:
    def __init__(self, services: AppServices, exit_stack: AsyncExitStack) -> None:
        self.services = services
        self.paths = services.paths
        self.clock = services.clock
        self.events = services.events
        self.settings = services.settings
        self.personas = PersonaFacade(services)
        self.models = ModelFacade(services)
        self.chat = ChatFacade(services)
        self.search = SearchFacade(services)
        self.memories = MemoryFacade(services, self.chat.stop_all_replies)
        self.profile = ProfileFacade(services)
        self.entities = EntityFacade(services)
        self.tiers = TierFacade(services)
        self.consolidation = ConsolidationFacade(services)
        self.workspace = WorkspaceFacade(services)
        self.imports = ImportFacade(services, self.workspace)
        self.proactive = ProactiveFacade(services, self.chat)
        self.voice = VoiceFacade(services)
        self.backups = BackupFacade(services, self.models, self.voice, self._pause_work)
        # Ordered so that each loop runs after the loops that produce its input.
        self._loops = [
            *self.personas.loops,
            *self.models.loops,
            *self.search.loops,
            _create_detection_loop(services),
            *self.memories.loops,
            *self.tiers.loops,
            *self.consolidation.loops,
            *self.workspace.loops,
            *self.imports.loops,
            *self.proactive.loops,
            *self.backups.loops,
        ]
        self._tasks: list[asyncio.Task[None]] = []
        self._exit_stack = exit_stack
        for facade in (self.personas, self.chat, self.workspace, self.voice):
            exit_stack.push_async_callback(facade.close)

    @classmethod
    async def open(
        cls, paths: AppPaths, clock: Clock | None = None, make_model: ChatModelFactory | None = None
    ) -> Self:
        async with AsyncExitStack() as exit_stack:
            services = await build_services(paths, clock or SystemClock(), make_model, exit_stack)
            await services.db.write(fail_interrupted_replies)
            # On a full disk the home must still open for an export. The sync loop tries again.
            with suppress(StorageError):
                await screen_stored_sources(services.db)
            return cls(services, exit_stack.pop_all())

    def start(self) -> None:
        """Start the background loops."""
        self._tasks = [asyncio.create_task(loop.run()) for loop in self._loops]

    async def run_pending_work(self) -> None:
        """Run one iteration of every background loop."""
        for loop in self._loops:
            await loop.run_once()

    async def close(self) -> None:
        await self._stop_loops()
        await self._exit_stack.aclose()

    @property
    def undo_state(self) -> UndoChanged:
        return self.services.db.undo_state

    async def undo(self) -> None:
        await self.services.db.undo()

    async def redo(self) -> None:
        await self.services.db.redo()

    async def get_state(self, key: str) -> Any:
        return await self.services.db.read(get_state, key)

    async def set_state(self, key: str, value: Any) -> None:
        await self.services.db.write(set_state, key, value)

    async def _stop_loops(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    @asynccontextmanager
    async def _pause_work(self) -> AsyncIterator[None]:
        await self._stop_loops()
        try:
            await self.chat.stop_all_replies()
            yield
        finally:
            if self._tasks:
                self.start()


def _create_detection_loop(services: AppServices) -> BackgroundLoop:
    """Create the loop for messages that no turn processed: imported ones, or those left by a crash."""
    loop = BackgroundLoop(services.detector.process_backlog, DETECTION_SECONDS, services.events)
    services.events.subscribe(
        RowsChanged, lambda event: loop.request_run() if event.has_topic(ChangeTopic.IMPORT) else None
    )
    return loop
