"""Facade for browsing, editing and deleting memories. Every change except erasure is one undo step."""

from collections.abc import Awaitable, Callable, Collection
from typing import Unpack

from companion.core.i18n import tr
from companion.core.types.browsing import (
    ErasureCompleted,
    MemoryDependants,
    MemoryDetail,
    MemoryEdit,
    MemoryFilter,
    MemoryListPage,
    MemoryWithQuotes,
    StatusCounts,
)
from companion.core.types.memories import CommitmentOutcome, Memory, MemoryStatus
from companion.memory import browsing, editing
from companion.memory.browsing import get_memory_detail
from companion.memory.deletion import trash
from companion.memory.erasure.service import ErasureService
from companion.memory.policy import MemoryPolicy
from companion.memory.writing.changes import undo_change
from companion.runtime.loops.loop import BackgroundLoop
from companion.runtime.wiring.services import AppServices

MAX_SEARCH_RESULTS = 300
RETRY_SECONDS = 600


class MemoryFacade:
    def __init__(self, services: AppServices, stop_replies: Callable[[], Awaitable[object]]) -> None:
        self._services = services
        self._db = services.db
        erasure = ErasureService(
            services.db,
            services.eraser,
            services.recall,
            services.paths,
            services.settings,
            services.events,
            stop_replies,
        )
        self.preview_erasure = erasure.preview_erasure
        self.erase_content = erasure.erase_content
        self.start_erasure = erasure.start_erasure
        self.finish_erasures = services.eraser.finish_erasures
        erasure_loop = BackgroundLoop(self.finish_erasures, RETRY_SECONDS, services.events)
        services.events.subscribe(ErasureCompleted, lambda _: erasure_loop.request_run())
        self.loops = (erasure_loop,)

    async def get_page(
        self, persona_id: int, criteria: MemoryFilter, offset: int = 0, limit: int = 100
    ) -> MemoryListPage:
        ranked_ids = None
        if criteria.text.strip() and criteria.status is MemoryStatus.LIVE:
            matches = await self._services.recall.search_memories(persona_id, criteria.text, MAX_SEARCH_RESULTS)
            ranked_ids = [memory_id for memory_id, _ in matches]
        return await self._db.read(browsing.list_memories, persona_id, criteria, ranked_ids, offset, limit)

    async def get_counts(self, persona_id: int) -> StatusCounts:
        return await self._db.read(browsing.count_by_status, persona_id)

    async def get_detail(self, memory_id: int) -> MemoryDetail | None:
        return await self._db.read(get_memory_detail, memory_id)

    async def list_live_memories(self, persona_id: int) -> list[MemoryWithQuotes]:
        return await self._db.read(browsing.list_live_memories, persona_id)

    async def create_memory(self, persona_id: int, text: str, /, **change: Unpack[MemoryEdit]) -> Memory:
        return await self._db.write_undoable(
            tr("New memory"), editing.create_memory, persona_id, text, change, self._policy
        )

    async def edit_memory(self, memory_id: int, **change: Unpack[MemoryEdit]) -> Memory:
        return (await self._apply_edit(tr("Edit memory"), [memory_id], change))[0]

    async def edit_memories(self, memory_ids: Collection[int], **change: Unpack[MemoryEdit]) -> None:
        await self._apply_edit(tr("Edit memories"), memory_ids, change)

    async def set_pinned(self, memory_ids: Collection[int], pinned: bool) -> None:
        """Pin or unpin `memory_ids`. Raises, pinning none, if they don't all fit the hot budget."""
        await self._apply_edit(tr("Pin") if pinned else tr("Unpin"), memory_ids, {"pinned": pinned})

    async def set_done(self, memory_ids: Collection[int], done: bool = True) -> None:
        name, outcome = (tr("Tick off"), CommitmentOutcome.DONE) if done else (tr("Reopen"), CommitmentOutcome.OPEN)
        await self._apply_edit(name, memory_ids, {"outcome": outcome})

    async def reinstate_memory(self, memory_id: int) -> None:
        await self._db.write_undoable(tr("Reinstate memory"), editing.reinstate_memory, memory_id, self._policy)

    async def undo_change(self, earlier_id: int) -> None:
        """Make the superseded `earlier_id` live again, and keep the memory that replaced it."""
        await self._db.write_undoable(tr("Keep both memories"), undo_change, earlier_id, self._policy)

    async def approve_memories(self, memory_ids: Collection[int]) -> None:
        await self._db.write_undoable(tr("Accept"), editing.approve_memories, memory_ids, self._policy)

    async def reject_memories(self, memory_ids: Collection[int]) -> None:
        await self._db.write_undoable(tr("Decline"), editing.reject_memories, memory_ids)

    async def find_dependants(self, memory_ids: Collection[int]) -> MemoryDependants:
        """Return what trashing `memory_ids` would also remove."""
        return await self._db.read(trash.find_dependants, memory_ids)

    async def trash_memories(self, memory_ids: Collection[int], keep_dependants: bool = False) -> None:
        await self._db.write_undoable(tr("Move to trash"), trash.trash_memories, memory_ids, keep_dependants)

    async def restore_memories(self, memory_ids: Collection[int]) -> None:
        await self._db.write_undoable(tr("Restore from trash"), trash.restore_memories, memory_ids, self._policy)

    async def forget_message(self, message_id: int) -> None:
        await self._db.write_undoable(tr("Forget message"), trash.exclude_message, message_id)

    @property
    def _policy(self) -> MemoryPolicy:
        return MemoryPolicy.from_settings(self._services.settings)

    async def _apply_edit(self, name: str, memory_ids: Collection[int], change: MemoryEdit) -> list[Memory]:
        return await self._db.write_undoable(name, editing.edit_memories, memory_ids, change, self._policy)
