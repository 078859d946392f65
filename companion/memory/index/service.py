"""Keeps segments, keywords and vectors in sync with the database."""

import asyncio
import os
from collections.abc import Callable, Sequence

from companion.core.embedding import WordEmbedder
from companion.core.errors import StorageError
from companion.core.events import Progress, ProgressCallback
from companion.core.i18n import tr
from companion.core.paths import AppPaths
from companion.memory.index import keywords, queue
from companion.memory.index.chroma import ChromaError
from companion.memory.index.vector_search import VectorSearch
from companion.memory.index.vectors import pack_embedding
from companion.store.database import Database
from companion.store.tables.segments import IndexStage

LINEAR_SCAN_LIMIT = 256
"""Up to this many vectors, a linear scan is faster than a Chroma query."""
EMBED_BATCH_SIZE = 250
THREAD_COUNT = min(os.cpu_count() or 1, 4)


class SearchIndex:
    def __init__(self, db: Database, paths: AppPaths, embedder: WordEmbedder) -> None:
        self.on_work_pending: Callable[[], object] = lambda: None
        """Called on the event loop when indexing work arises without a database change event."""
        loop = asyncio.get_running_loop()
        self.vector_search = VectorSearch(paths.index, lambda: loop.call_soon_threadsafe(self.on_work_pending))
        self._db = db
        self._directory = paths.index
        self._embedder = embedder
        self._queue_lock = asyncio.Lock()
        self._chroma_lock = asyncio.Lock()

    async def index_all(self, on_progress: ProgressCallback | None = None) -> None:
        """Embed and index all pending segments on all cores. Skips Chroma up to `LINEAR_SCAN_LIMIT` segments."""
        is_small = await self._db.read(queue.get_max_segment_id) <= LINEAR_SCAN_LIMIT
        await self._db.read(self.vector_search.verify_index)
        await self._run_with_retry(THREAD_COUNT, LINEAR_SCAN_LIMIT if is_small else 0, on_progress)

    async def embed_all(self, on_progress: ProgressCallback | None = None) -> None:
        """Embed all pending segments. Chroma takes seconds to start, so it is updated only for a large backlog."""
        await self._run_with_retry(THREAD_COUNT, LINEAR_SCAN_LIMIT, on_progress)

    async def index_in_background(self) -> None:
        """Index on one thread. Chroma writes are batched, because each write risks corrupting its files."""
        await self._db.read(self.vector_search.verify_index)
        await self._run_with_retry(1, LINEAR_SCAN_LIMIT, None)

    async def rebuild_vector_index(self) -> None:
        """Delete Chroma's files. They are rebuilt from SQLite in the background, resuming after a restart."""
        async with self._chroma_lock:
            await self._reset_index((await self._db.read(queue.get_index_state)).embedder)
        self.on_work_pending()

    async def purge_keywords(self) -> None:
        await self._db.write(keywords.purge_deleted_terms)

    async def close(self) -> None:
        await asyncio.to_thread(self.vector_search.close)

    async def _run_with_retry(self, thread_count: int, max_backlog: int, on_progress: ProgressCallback | None) -> None:
        try:
            await self._process_queue(thread_count, max_backlog, on_progress)
        except ChromaError:
            try:
                await self._process_queue(thread_count, max_backlog, on_progress)
            except ChromaError as error:
                raise self._build_storage_error(error) from error

    async def _process_queue(self, thread_count: int, max_backlog: int, on_progress: ProgressCallback | None) -> None:
        total = 0
        while True:
            async with self._queue_lock:
                embedder = await self._reset_if_stale()
                total = max(total, pending := await self._db.read(queue.count_at_stage, IndexStage.NEW))
                if on_progress and total:
                    on_progress(Progress(tr("Indexing"), total - pending, total))
                if not pending and await self._db.read(queue.count_unflushed) <= max_backlog:
                    return
                tasks = self._embed_batch(embedder, thread_count), self._flush_to_chroma(max_backlog)
                for error in await asyncio.gather(*tasks, return_exceptions=True):
                    if error:
                        raise error

    async def _reset_if_stale(self) -> str:
        """Reset the index if it is corrupt or the embedder changed. Return the current embedder's name."""
        async with self._chroma_lock:
            state, embedder = await self._db.read(queue.get_index_state), self._embedder.name
            if state.embedder != embedder or state.directory == self.vector_search.corrupt_directory:
                await self._reset_index(embedder)
            else:
                await self._delete_stale_directories()
        return embedder

    async def _reset_index(self, embedder: str) -> None:
        await self._db.write(queue.reset_index, embedder)
        await self._delete_stale_directories()

    async def _delete_stale_directories(self) -> None:
        try:
            state = await self._db.read(queue.get_index_state)
            await asyncio.to_thread(self.vector_search.delete_stale_directories, state.directory)
        except OSError as error:
            raise self._build_storage_error(error.strerror) from error

    async def _embed_batch(self, embedder: str, thread_count: int) -> None:
        rows = await self._db.read(queue.list_unembedded, EMBED_BATCH_SIZE * thread_count)
        if not rows:
            return
        rows.sort(key=lambda row: len(row[1]))
        tasks = (asyncio.to_thread(self._embed_rows, rows[n::thread_count]) for n in range(thread_count))
        chunks = await asyncio.gather(*tasks)
        if self._embedder.name == embedder:
            await self._db.write(queue.store_vectors, [row for chunk in chunks for row in chunk])

    def _embed_rows(self, rows: Sequence[tuple[int, str]]) -> list[tuple[int, bytes, bytes]]:
        embeddings = self._embedder.embed_with_words([text for _, text in rows])
        return [(row[0], *pack_embedding(embedding)) for row, embedding in zip(rows, embeddings, strict=True)]

    async def _flush_to_chroma(self, max_backlog: int) -> None:
        async with self._chroma_lock:
            if await self._db.read(queue.count_unflushed) > max_backlog:
                await self._db.write(queue.mark_indexed, *await self._db.read(self.vector_search.flush_pending))

    def _build_storage_error(self, cause: object) -> StorageError:
        return StorageError(
            tr("The search index in {folder} can't be written: {cause}.").format(folder=self._directory, cause=cause),
            tr("Nothing is lost, and recall still works, though more slowly. Check that the disk has room."),
        )
