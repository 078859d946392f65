"""Versions of stored derived data, which is rebuilt in resumable batches on a mismatch."""

import json
import sqlite3
from collections.abc import Callable
from typing import Any, NamedTuple

from companion.memory.index.segments import (
    rebuild_flags,
    rebuild_keywords,
    sync_memory_segments,
    sync_message_segments,
    sync_source_segments,
)
from companion.memory.reconcile.claim_index import sync_claim_keys
from companion.store.database import Database
from companion.store.sql import execute_sql
from companion.store.state import get_state, set_state
from companion.store.transaction import Snapshot, Transaction

BATCH_SIZE = 500


class DerivedData(NamedTuple):
    state_key: str
    version: int
    table_name: str
    rebuild: Callable[[Transaction, list[int]], object]
    """Recomputes the data for the given row ids of `table_name`."""


DERIVED_DATA = (
    DerivedData("message segments version", 1, "message", lambda tx, ids: sync_message_segments(tx, frozenset(ids))),
    DerivedData("memory segments version", 1, "memory", lambda tx, ids: sync_memory_segments(tx, frozenset(ids))),
    DerivedData("source segments version", 1, "source", lambda tx, ids: sync_source_segments(tx, frozenset(ids))),
    DerivedData("claim keys version", 2, "memory", sync_claim_keys),
    DerivedData("keyword terms version", 2, "segment", rebuild_keywords),
    DerivedData("segment flags version", 2, "segment", rebuild_flags),
)
"""Increment a version when its output changes. A tokenizer change affects claim keys, terms and flags."""


async def rebuild_outdated_data(db: Database) -> bool:
    """Bring each of `DERIVED_DATA` to its current version. Return whether anything was written."""
    outdated = await db.read(_list_outdated)
    for data in outdated:
        while await db.write(_rebuild_batch, data):
            pass
    return bool(outdated)


def invalidate_derived_data(connection: sqlite3.Connection) -> None:
    """Record a version that no release has, so that `rebuild_outdated_data` recomputes everything."""
    state = json.dumps({"version": 0, "cursor": None})
    for data in DERIVED_DATA:
        connection.execute("DELETE FROM state WHERE key = ?", [data.state_key])
        connection.execute("INSERT INTO state (key, value) VALUES (?, ?)", (data.state_key, state))


def _list_outdated(db: Snapshot) -> list[DerivedData]:
    return [data for data in DERIVED_DATA if get_state(db, data.state_key) != {"version": data.version, "cursor": None}]


def _rebuild_batch(tx: Transaction, data: DerivedData) -> bool:
    """Rebuild the rows after the stored cursor, which is None once complete. Return whether more may remain."""
    # A database that records no version holds version 1.
    state: dict[str, Any] = get_state(tx, data.state_key) or {"version": 1, "cursor": None}
    cursor = state["cursor"] if state["version"] == data.version else 0
    query = f"SELECT id FROM {data.table_name} WHERE id > ? ORDER BY id LIMIT ?"
    if ids := [] if cursor is None else [row_id for (row_id,) in execute_sql(tx, query, cursor, BATCH_SIZE)]:
        data.rebuild(tx, ids)
    set_state(tx, data.state_key, {"version": data.version, "cursor": max(ids, default=None)})
    return bool(ids)
