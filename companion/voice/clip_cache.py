"""In-memory cache of synthesized clips, so that replaying a message needs no new synthesis."""

import asyncio
from collections import OrderedDict
from collections.abc import Collection, Hashable

from sqlmodel import select

from companion.core.events import ChangeTopic, EventBus, RowsChanged
from companion.core.types.browsing import ErasureCompleted
from companion.core.types.voice import AudioClip
from companion.store.database import Database
from companion.store.tables.messages import MessageRow
from companion.store.transaction import is_in

MAX_CACHE_BYTES = 32 * 2**20


class ClipCache:
    """FIFO cache limited to `MAX_CACHE_BYTES`. Deleting a message evicts its clips, and an erasure evicts all."""

    def __init__(self, db: Database, events: EventBus) -> None:
        self._db = db
        self._clips: OrderedDict[tuple[int, Hashable], AudioClip] = OrderedDict()
        self._eviction_tasks: set[asyncio.Task[None]] = set()
        events.subscribe(ErasureCompleted, lambda _: self._clips.clear())
        events.subscribe(RowsChanged, lambda event: self._schedule_eviction(event.ids.get(ChangeTopic.MESSAGE, ())))

    @property
    def message_ids(self) -> set[int]:
        return {message_id for message_id, _ in self._clips}

    def get_clip(self, message_id: int, key: Hashable) -> AudioClip | None:
        return self._clips.get((message_id, key))

    def add_clip(self, message_id: int, key: Hashable, clip: AudioClip) -> None:
        self._clips[message_id, key] = clip
        total_bytes = sum(len(entry.samples) for entry in self._clips.values())
        while total_bytes > MAX_CACHE_BYTES:
            total_bytes -= len(self._clips.popitem(last=False)[1].samples)
        # The message may have been deleted during synthesis.
        self._schedule_eviction([message_id])

    async def close(self) -> None:
        await asyncio.gather(*self._eviction_tasks)

    def _schedule_eviction(self, message_ids: Collection[int]) -> None:
        if cached_ids := self.message_ids.intersection(message_ids):
            self._eviction_tasks.add(task := asyncio.create_task(self._evict_deleted(cached_ids)))
            task.add_done_callback(self._eviction_tasks.discard)

    async def _evict_deleted(self, message_ids: set[int]) -> None:
        query = select(MessageRow.id).where(is_in(MessageRow.id, message_ids))
        deleted_ids = message_ids - await self._db.read(lambda db: set(db.exec(query)))
        for key in [key for key in self._clips if key[0] in deleted_ids]:
            del self._clips[key]
