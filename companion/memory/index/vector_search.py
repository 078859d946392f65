"""Nearest-neighbour search over segments, using Chroma with a fallback to a linear scan of SQLite."""

import logging
import re
import shutil
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from companion.core.embedding import FloatArray
from companion.core.paths import OWNER_ONLY_MODE
from companion.memory.index import queue
from companion.memory.index.binary_index import BinaryVectorIndex
from companion.memory.index.chroma import ChromaClient, ChromaError
from companion.memory.index.vectors import load_embeddings, unpack_vectors
from companion.store.sql import IN_JSON, execute_sql, to_json_array
from companion.store.transaction import Snapshot

log = logging.getLogger(__name__)

FLUSH_BATCH_SIZE = 500
PROBE_COUNT = 16
_DIRECTORY_NAME = re.compile("[0-9a-f]{16}")
_CHROMA_ENTRY_NAME = re.compile(r"lock|chroma\.sqlite3(-wal|-shm|-journal)?|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_FILE_MANAGER_ENTRIES = {".DS_Store", "Thumbs.db", "desktop.ini"}


class VectorSearch:
    """Blocking, thread-safe vector search."""

    def __init__(self, root: Path, on_corruption: Callable[[], object]) -> None:
        self.corrupt_directory: str | None = None
        """Name of the index directory that failed verification or a Chroma call."""
        self._root = root
        self._on_corruption = on_corruption
        self._chroma: ChromaClient | None = None
        self._binary_index = BinaryVectorIndex()
        self._is_verified = False
        self._is_closed = False
        self._lock = threading.Lock()

    def find_nearest(self, db: Snapshot, limits: Sequence[tuple[int, int]], vector: FloatArray) -> dict[int, float]:
        """Return cosines by segment id for (collection id, result count) `limits`. May include deleted ids."""
        if queue.has_indexed_segments(db):
            with suppress(ChromaError), self._open_chroma(db) as chroma, ThreadPoolExecutor(1) as pool:
                chroma_future = pool.submit(chroma.find_nearest, limits, vector)
                approximate = self._binary_index.find_nearest([collection_id for collection_id, _ in limits], vector)
                scan_results = _scan_vectors(db, "stage < 2 AND stage = 1", limits, vector)
                return approximate | chroma_future.result() | scan_results
        return _scan_vectors(db, "stage > 0", limits, vector)

    def start(self, db: Snapshot) -> None:
        """Start the Chroma process without waiting for it to load."""
        if not self._chroma and queue.has_indexed_segments(db):
            with self._lock, suppress(ChromaError):
                self._ensure_started(db)

    def verify_index(self, db: Snapshot) -> None:
        if queue.has_indexed_segments(db):
            with suppress(ChromaError), self._open_chroma(db):
                return

    def flush_pending(self, db: Snapshot) -> tuple[list[int], list[int]]:
        """Send one batch of changes to Chroma and return the added and removed ids. Raises ChromaError."""
        additions, removals = queue.list_unindexed(db, FLUSH_BATCH_SIZE), queue.list_dropped(db, FLUSH_BATCH_SIZE)
        if additions or removals:
            with self._open_chroma(db) as chroma:
                for collection_id in {row.collection_id for row in additions}:
                    rows = [row for row in additions if row.collection_id == collection_id]
                    vectors = unpack_vectors(row.embedding for row in rows)
                    chroma.add_vectors(collection_id, [row.id for row in rows], vectors)
                    self._binary_index.add_vectors(rows)
                for collection_id in {collection_id for _, collection_id in removals}:
                    chroma.remove_vectors(collection_id, [key for key, owner in removals if owner == collection_id])
        return [row.id for row in additions], [key for key, _ in removals]

    def delete_stale_directories(self, current_name: str) -> None:
        """Delete all index directories except `current_name`, since Chroma's files retain deleted vectors."""
        stale_paths = [path for path in self._root.glob("*") if path.name != current_name and _is_index_directory(path)]
        if stale_paths:
            with self._lock:
                if self._chroma and self._chroma.directory.name != current_name:
                    self._stop_chroma()
                for path in stale_paths:
                    shutil.rmtree(path)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._stop_chroma()

    @contextmanager
    def _open_chroma(self, db: Snapshot) -> Iterator[ChromaClient]:
        with self._lock:
            try:
                chroma = self._ensure_started(db)
                if not self._is_verified:
                    for batch in queue.iter_indexed_batches(db):
                        self._binary_index.add_vectors(batch)
                    _verify_collections(db, chroma, self._binary_index)
                    self._is_verified = True
                yield chroma
            except ChromaError as error:
                self._stop_chroma()
                directory = queue.get_index_state(db).directory
                if self.corrupt_directory != directory and not self._is_closed:
                    log.warning("Rebuilding the vector index: %s", error)
                    self.corrupt_directory = directory
                    self._on_corruption()
                raise

    def _ensure_started(self, db: Snapshot) -> ChromaClient:
        directory = self._root / queue.get_index_state(db).directory
        if self._is_closed or directory.name == self.corrupt_directory:
            raise ChromaError(f"Index directory {directory} is closed or corrupt")
        if self._chroma and self._chroma.directory == directory:
            return self._chroma
        self._stop_chroma()
        if not directory.is_dir() and queue.has_indexed_segments(db):
            raise ChromaError(f"Index directory {directory} is missing")
        try:
            self._root.mkdir(OWNER_ONLY_MODE, exist_ok=True)
            directory.mkdir(OWNER_ONLY_MODE, exist_ok=True)
            self._chroma = ChromaClient(directory)
        except OSError as error:
            raise ChromaError(error.strerror) from error
        return self._chroma

    def _stop_chroma(self) -> None:
        if self._chroma:
            self._chroma.close()
        self._chroma, self._binary_index, self._is_verified = None, BinaryVectorIndex(), False


def _is_index_directory(path: Path) -> bool:
    """Return whether `path` has a name that `reset_index` generates, and holds only what Chroma writes."""
    if not _DIRECTORY_NAME.fullmatch(path.name) or path.is_symlink() or not path.is_dir():
        return False
    names = {entry.name for entry in path.iterdir()} - _FILE_MANAGER_ENTRIES
    return all(map(_CHROMA_ENTRY_NAME.fullmatch, names))


def _verify_collections(db: Snapshot, chroma: ChromaClient, binary_index: BinaryVectorIndex) -> None:
    """Check that each collection finds its own vectors, because corrupt files often open without an error."""
    for collection_id, ids in binary_index.ids.items():
        if chroma.count_vectors(collection_id) < len(ids):
            raise ChromaError(f"Collection {collection_id} has fewer than the expected {len(ids)} vectors")
        sample_ids = ids[np.linspace(0, len(ids) - 1, PROBE_COUNT, dtype=int)]
        probes = unpack_vectors(item.text_vector for item in load_embeddings(db, sample_ids.tolist()).values() if item)
        cosines = [max(chroma.find_nearest([(collection_id, 1)], probe).values(), default=0) for probe in probes]
        # The search is approximate, so an intact index also misses occasionally.
        if sum(not 0.98 < cosine < 1.02 for cosine in cosines) > len(probes) // 8:
            raise ChromaError(f"Collection {collection_id} failed to find its probe vectors")


def _scan_vectors(
    db: Snapshot, condition: str, limits: Sequence[tuple[int, int]], vector: FloatArray
) -> dict[int, float]:
    counts = dict(limits)
    query = f"SELECT id, shelf, meaning FROM segment CROSS JOIN vector USING (id) WHERE {condition} AND shelf {IN_JSON}"
    rows = execute_sql(db, query, to_json_array(counts))
    top_results: defaultdict[int, list[tuple[float, int]]] = defaultdict(list)
    while chunk := rows.fetchmany(1000):
        ids, collection_ids, packed = zip(*chunk, strict=True)
        cosines = np.einsum("ij,j->i", unpack_vectors(packed), vector).tolist()
        for segment_id, collection_id, cosine in zip(ids, collection_ids, cosines, strict=True):
            top_results[collection_id].append((cosine, segment_id))
        for collection_id, results in top_results.items():
            top_results[collection_id] = sorted(results, reverse=True)[: counts[collection_id]]
    return {segment_id: cosine for results in top_results.values() for cosine, segment_id in results}
