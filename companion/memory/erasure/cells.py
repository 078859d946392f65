"""Reads and rewrites the user text in every table. A new text or JSON column is covered without a change here."""

from collections.abc import Callable, Iterator
from typing import Any

from sqlalchemy import JSON, Column, Table
from sqlmodel import AutoString, SQLModel, select

from companion.memory.suppression.tombstones import ERASED_NAME
from companion.store.transaction import Snapshot, Transaction

WHOLE_ROW_COLUMNS = {"memory_version": "text", "entity": "name", "alias": "text", "persona_revision": "text"}
"""By table, the column in which a match deletes the row instead of cutting a fragment from it."""

_SKIPPED_COLUMNS = {
    *("message.text", "message.speaker", "memory.text", "memory.title", "evidence.quote"),
    *("segment.text", "trace.words", "state.key"),
}
_METADATA_COLUMNS = {
    *("kind", "field", "track", "purpose", "service", "embedder", "folder", "path", "device", "reason_key"),
    *("fingerprint", "digest", "origin", "stamp", "line", "support", "described_from", "hidden", "figures"),
}
"""Names of columns that contain only app-generated labels and hashes. All other text columns are searched."""
_NON_EMPTY_COLUMNS = ("name", "title")
_USER_KEYED_COLUMNS = {"persona.facts"}
"""JSON objects whose keys the user wrote. The keys of all others are field names."""


def get_table(name: str) -> Table:
    return SQLModel.metadata.tables[name]


def list_text_columns(table: Table) -> list[Column[Any]]:
    return [
        column
        for column in table.columns
        if isinstance(column.type, AutoString | JSON)
        and column.name not in _METADATA_COLUMNS
        and str(column) not in _SKIPPED_COLUMNS
    ]


def iter_cell_texts(db: Snapshot, table: Table, row_id: int | None = None) -> Iterator[tuple[Column[Any], int, str]]:
    """Yield (column, row id, string) for each string in the text columns of `table`, or of its row `row_id`."""
    for column in list_text_columns(table):
        query = select(table.c.id, column).where(column != "" if row_id is None else table.c.id == row_id)
        for cell_id, value in db.connection().execute(query):
            for text in _iter_strings(value, str(column) in _USER_KEYED_COLUMNS):
                yield column, cell_id, text


def rewrite_row(tx: Transaction, table: Table, row_id: int, rewrite: Callable[[str], str]) -> None:
    """Apply `rewrite` to each string in the text columns of a row. An emptied list item is removed."""
    row = tx.connection().execute(table.select().where(table.c.id == row_id)).mappings().first()
    if row is None:
        return
    changes = {}
    for column in list_text_columns(table):
        value = _rewrite_value(row[column.name], rewrite, str(column) in _USER_KEYED_COLUMNS)
        if value != row[column.name]:
            changes[column.name] = value or (ERASED_NAME if column.name in _NON_EMPTY_COLUMNS else value)
    # Without its keys a lore entry is invalid, and without its secondary keys it would fire more often than before.
    if table.name == "lore" and not row["constant"] and [] in (changes.get("keys"), changes.get("second_keys")):
        changes["enabled"] = False
    if changes:
        tx.exec(table.update().where(table.c.id == row_id).values(changes))


def _iter_strings(value: Any, with_keys: bool) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _iter_strings([*(value if with_keys else ()), *value.values()], False)
    elif isinstance(value, list):
        for item in value:
            yield from _iter_strings(item, False)


def _rewrite_value(value: Any, rewrite: Callable[[str], str], with_keys: bool = False) -> Any:
    if isinstance(value, dict):
        entries = {key: _rewrite_value(item, rewrite) for key, item in value.items()}
        return {key: item for key, item in entries.items() if not with_keys or (item and rewrite(key) == key)}
    if isinstance(value, list):
        return [new for old in value if (new := _rewrite_value(old, rewrite)) != "" or old == ""]
    return rewrite(value) if isinstance(value, str) else value
