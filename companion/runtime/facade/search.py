"""Facade for recall outside a turn, message search, and background indexing."""

import asyncio

from companion.core.events import ChangeTopic, ProgressCallback, RowsChanged
from companion.core.settings.file import SettingsChanged
from companion.core.types.recall import RecallHit, RecallRequest
from companion.memory.maintenance.derived_data import rebuild_outdated_data
from companion.memory.profile.assignment import classify_memories
from companion.runtime.loops.loop import BackgroundLoop
from companion.runtime.wiring.services import AppServices

MAX_MESSAGE_RESULTS = 100
RETRY_SECONDS = 300
INDEXING_DELAY_SECONDS = 0.25
"""Leaves the CPU to the turn that a new message starts. The turn reads the newest messages without the index."""


class SearchFacade:
    def __init__(self, services: AppServices) -> None:
        self._services = services
        self._index_loop = BackgroundLoop(self._update_index, RETRY_SECONDS, services.events)
        self._download_loop = BackgroundLoop(self.ensure_embedder, RETRY_SECONDS, services.events)
        self.loops = (self._download_loop, self._index_loop)
        services.index.on_work_pending = self._index_loop.request_run
        services.events.subscribe(RowsChanged, self._on_store_changed)
        services.events.subscribe(SettingsChanged, self._on_settings_changed)

    async def recall_hits(self, persona_id: int, text: str, limit: int | None = None) -> list[RecallHit]:
        """Return the hits that a turn with an empty prompt would recall for `text`."""
        limit = limit or self._services.settings.current.recall.limit
        return await self._services.recall.recall_hits(RecallRequest(persona_id=persona_id, text=text, limit=limit))

    async def search_messages(self, persona_id: int, text: str) -> list[RecallHit]:
        return await self._services.recall.search_messages(persona_id, text, MAX_MESSAGE_RESULTS)

    async def ensure_embedder(self, on_progress: ProgressCallback | None = None) -> None:
        """Download the embedding model if it is missing."""
        await self._services.embedder.ensure_downloaded(on_progress)
        self._index_loop.request_run()

    async def drain_index_queue(self, on_progress: ProgressCallback | None = None) -> None:
        """Wait until all queued segments are embedded and indexed, and their memories have a profile section."""
        await self._services.index.index_all(on_progress)
        await classify_memories(self._services.db)

    async def _update_index(self) -> None:
        if await rebuild_outdated_data(self._services.db):
            await self._services.recall.clear_cache()
        if self._services.embedder.is_available:
            await self._services.index.index_in_background()
        await classify_memories(self._services.db)
        await self._services.recall.warm_up()

    def _on_store_changed(self, event: RowsChanged) -> None:
        if event.has_topic(ChangeTopic.MESSAGE, ChangeTopic.MEMORY, ChangeTopic.SOURCE):
            asyncio.get_running_loop().call_later(INDEXING_DELAY_SECONDS, self._index_loop.request_run)

    def _on_settings_changed(self, event: SettingsChanged) -> None:
        if event.before.recall.embedder != event.after.recall.embedder:
            self._download_loop.request_run()
