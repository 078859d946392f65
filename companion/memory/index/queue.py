"""The queue of segments to embed or index. All operations are idempotent."""

import secrets
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from companion.store.engine import get_raw_connection
from companion.store.sql import IN_JSON, execute_sql, to_json_array
from companion.store.tables.segments import IndexStage
from companion.store.transaction import Snapshot, Transaction


class IndexState(NamedTuple):
    embedder: str
    directory: str


class StoredVector(NamedTuple):
    id: int
    collection_id: int
    embedding: bytes


def get_index_state(db: Snapshot) -> IndexState:
    return IndexState(*execute_sql(db, "SELECT embedder, folder FROM vector_index").fetchone() or ("", ""))


def count_at_stage(db: Snapshot, stage: IndexStage) -> int:
    return _query_int(db, "SELECT count(*) FROM segment WHERE stage < 2 AND stage = ?", stage)


def count_unflushed(db: Snapshot) -> int:
    """Count the additions and removals not yet sent to Chroma."""
    return count_at_stage(db, IndexStage.EMBEDDED) + _query_int(db, "SELECT count(*) FROM dropped")


def get_max_segment_id(db: Snapshot) -> int:
    """Return the highest segment id ever allocated."""
    return _query_int(db, "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'segment'")


def reset_index(tx: Transaction, embedder: str) -> None:
    """Assign a new Chroma directory name. If `embedder` changed, also queue all segments for embedding."""
    stage = IndexStage.EMBEDDED if get_index_state(tx).embedder == embedder else IndexStage.NEW
    execute_sql(tx, "UPDATE segment SET stage = ?1 WHERE stage > ?1", stage)
    execute_sql(tx, "DELETE FROM dropped")
    execute_sql(tx, "REPLACE INTO vector_index (id, embedder, folder) VALUES (1, ?, ?)", embedder, secrets.token_hex(8))


def list_unembedded(db: Snapshot, limit: int) -> list[tuple[int, str]]:
    """Return the newest segments without a vector, since those are the most likely to be queried."""
    query = "SELECT id, text FROM segment WHERE stage < 2 AND stage = 0 ORDER BY id DESC LIMIT ?"
    return execute_sql(db, query, limit).fetchall()


def store_vectors(tx: Transaction, rows: Sequence[tuple[int, bytes, bytes]]) -> None:
    """Store the vectors in `rows`, skipping segments that were deleted during embedding."""
    get_raw_connection(tx.connection()).executemany(
        "REPLACE INTO vector (id, meaning, words) SELECT id, ?2, ?3 FROM segment WHERE id = ?1", sorted(rows)
    )
    _set_stage(tx, [row[0] for row in rows], IndexStage.EMBEDDED)


def list_unindexed(db: Snapshot, limit: int) -> list[StoredVector]:
    query = "SELECT id, shelf, meaning FROM segment JOIN vector USING (id) WHERE stage < 2 AND stage = 1 LIMIT ?"
    return [StoredVector(*row) for row in execute_sql(db, query, limit)]


def has_indexed_segments(db: Snapshot) -> bool:
    return bool(execute_sql(db, "SELECT EXISTS (SELECT 1 FROM segment WHERE stage = 2)").fetchone()[0])


def iter_indexed_batches(db: Snapshot) -> Iterator[list[StoredVector]]:
    """Yield, in batches, the vectors that Chroma should contain."""
    rows = execute_sql(db, "SELECT id, shelf, meaning FROM segment CROSS JOIN vector USING (id) WHERE stage = 2")
    while batch := rows.fetchmany(2000):
        yield list(map(StoredVector._make, batch))


def list_dropped(db: Snapshot, limit: int) -> list[tuple[int, int]]:
    return execute_sql(db, "SELECT id, shelf FROM dropped LIMIT ?", limit).fetchall()


def mark_indexed(tx: Transaction, added_ids: Sequence[int], removed_ids: Sequence[int]) -> None:
    _set_stage(tx, added_ids, IndexStage.INDEXED)
    execute_sql(tx, f"DELETE FROM dropped WHERE id {IN_JSON}", to_json_array(removed_ids))


def _set_stage(tx: Transaction, ids: Sequence[int], stage: IndexStage) -> None:
    execute_sql(tx, f"UPDATE segment SET stage = ? WHERE id {IN_JSON}", stage, to_json_array(ids))


def _query_int(db: Snapshot, query: str, *parameters: object) -> int:
    return int(execute_sql(db, query, *parameters).fetchone()[0])
