"""Purges personas. A large one is omitted from a copy, which is much faster than deleting years of indexed rows."""

import sqlite3
import threading
from collections.abc import Collection, Mapping
from pathlib import Path

from companion.store.engine import get_raw_connection
from companion.store.filtered_copy import copy_without_rows
from companion.store.sql import execute_sql, to_json_array
from companion.store.transaction import Transaction

MAX_DELETED_SEGMENTS = 10_000
"""Up to this size, deleting a persona's rows is faster than copying those of a large database."""

_PURGED = "(SELECT value FROM json_each(?1))"
_COUNT_SEGMENTS = f"SELECT count(*) FROM segment WHERE scope IN {_PURGED}"
_OWNED_IDS = {
    table: f"(SELECT id FROM {table} WHERE persona_id IN {_PURGED})" for table in ("message", "memory", "source")
}
_DETACH_STATEMENTS = (
    f"""DELETE FROM evidence WHERE memory_id NOT IN {_OWNED_IDS["memory"]} AND (
        (SELECT persona_id FROM message WHERE id = message_id) IN {_PURGED}
        OR source_id IN {_OWNED_IDS["source"]} OR basis_id IN {_OWNED_IDS["memory"]})""",
    f"DELETE FROM line WHERE page_id IN {_OWNED_IDS['memory']}",
    f"""UPDATE line SET basis_id = NULL, source_id = NULL
        WHERE basis_id IN {_OWNED_IDS["memory"]} OR source_id IN {_OWNED_IDS["source"]}""",
)


def find_purged_ids(connection: sqlite3.Connection, created_at_by_id: Mapping[int, float]) -> set[int]:
    """Return the ids of the personas to purge. The creation time must match, since a backup may reuse an id."""
    rows = connection.execute("SELECT id, created_at FROM persona")
    return {key for key, time in rows if key in created_at_by_id and abs(created_at_by_id[key] - time) < 1e-3}


def delete_or_detach_personas(tx: Transaction, created_at_by_id: Mapping[int, float]) -> set[int]:
    """Delete the personas if they have few rows. Otherwise return their ids, for `copy_without_personas`.

    Other rows' evidence and support in the personas is removed either way, so that hooks withdraw those rows.
    """
    persona_ids = find_purged_ids(get_raw_connection(tx.connection()), created_at_by_id)
    ids_json = to_json_array(persona_ids)
    if execute_sql(tx, _COUNT_SEGMENTS, ids_json).fetchone()[0] <= MAX_DELETED_SEGMENTS:
        execute_sql(tx, f"DELETE FROM persona WHERE id IN {_PURGED}", ids_json)
        return set()
    for statement in _DETACH_STATEMENTS:
        execute_sql(tx, statement, ids_json)
    return persona_ids


def copy_without_personas(
    persona_ids: Collection[int], source_path: Path, copy_path: Path, stop_event: threading.Event | None = None
) -> None:
    copy_without_rows(source_path, copy_path, "persona", persona_ids, stop_event)
