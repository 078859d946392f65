"""Raw SQL helpers for code paths where ORM objects would cost more than the query."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from companion.store.engine import get_raw_connection
from companion.store.transaction import Snapshot

IN_JSON = "IN (SELECT value FROM json_each(?))"
"""An IN clause whose parameter is built with `to_json_array`."""
_INSERT_BATCH_SIZE = 50


def execute_sql(db: Snapshot, statement: str, *parameters: object) -> sqlite3.Cursor:
    return get_raw_connection(db.connection()).execute(statement, parameters)


def insert_rows(connection: sqlite3.Connection, target: str, rows: Sequence[Sequence[object]]) -> None:
    """Insert `rows` in batches, because SQLite journals every page that a statement with triggers touches."""
    for start in range(0, len(rows), _INSERT_BATCH_SIZE):
        batch = rows[start : start + _INSERT_BATCH_SIZE]
        values = ", ".join([f"({', '.join('?' * len(batch[0]))})"] * len(batch))
        connection.execute(f"INSERT INTO {target} VALUES {values}", list(chain.from_iterable(batch)))


def to_json_array(values: Iterable[Any]) -> str:
    return json.dumps(list(values))


def query_ids(db: Snapshot, query: str, ids: Iterable[int]) -> set[int]:
    """Run `query` with `ids` as its JSON array parameter, and return the ids that it selects."""
    db.flush()
    return {row_id for (row_id,) in execute_sql(db, query, to_json_array(ids))}
