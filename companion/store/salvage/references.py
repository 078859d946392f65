"""Repairs the foreign keys that point to lost rows, without giving up a message, memory or document."""

from sqlmodel import SQLModel

from companion.core.clock import from_epoch_seconds
from companion.core.i18n import tr
from companion.core.types.messages import SessionState
from companion.store.sql import execute_sql
from companion.store.tables.imports import ChatRow, ImportRow
from companion.store.tables.messages import SessionRow
from companion.store.tables.personas import PersonaRow
from companion.store.transaction import Transaction

_DETACHED_COLUMNS = {("source", "folder_id")}
"""Cascading keys that are cleared instead, because the row is complete without its parent."""
_REQUIRED_COLUMNS = {("request", "message_id")}
"""Keys that cascade instead of being cleared. A request without a message would delete the memory that it created."""
_LOST_SESSIONS = """
    SELECT session_id, persona_id, chat_id, min(time), max(time), count(*) FROM message
    WHERE session_id NOT IN (SELECT id FROM session) GROUP BY session_id
"""
_LOST_CHATS = (
    "SELECT chat_id, persona_id FROM message WHERE chat_id NOT IN (SELECT id FROM chat) AND chat_id GROUP BY chat_id"
)
_RELINK_MESSAGES = """
    UPDATE message SET parent_id = (
        SELECT id FROM message AS earlier WHERE persona_id = message.persona_id AND position < message.position
        AND active ORDER BY position DESC LIMIT 1
    ) WHERE parent_id NOT IN (SELECT id FROM message)
"""


def repair_references(tx: Transaction) -> None:
    """Foreign key enforcement must be off."""
    _insert_placeholders(tx)
    execute_sql(tx, _RELINK_MESSAGES)
    while _remove_dangling_references(tx):
        pass


def _insert_placeholders(tx: Transaction) -> None:
    for session_id, persona_id, chat_id, first_time, last_time, count in execute_sql(tx, _LOST_SESSIONS).fetchall():
        started_at, last_at = from_epoch_seconds(first_time), from_epoch_seconds(last_time)
        state = SessionState.HELD if chat_id else SessionState.QUEUED
        tx.add(
            SessionRow(
                id=session_id,
                persona_id=persona_id,
                chat_id=chat_id,
                state=state,
                started_at=started_at,
                last_at=last_at,
                messages=count,
            )
        )
    for chat_id, persona_id in execute_sql(tx, _LOST_CHATS).fetchall():
        tx.add(ChatRow(id=chat_id, persona_id=persona_id, title=tr("Recovered chat")))
    for import_id in _list_lost_ids(tx, "import_run", "import_id", ("message", "source", "folder", "fingerprint")):
        tx.add(
            ImportRow(id=import_id, persona_id=None, name=tr("Recovered import"), started_at=tx.now, finished_at=tx.now)
        )
    for persona_id in _list_lost_ids(tx, "persona", "persona_id", ("message", "memory", "source", "lore")):
        tx.add(PersonaRow(id=persona_id, name=tr("Recovered {number}").format(number=persona_id), created_at=tx.now))
    tx.flush()


def _list_lost_ids(tx: Transaction, parent_table: str, column: str, child_tables: tuple[str, ...]) -> list[int]:
    references = " UNION ".join(f"SELECT {column} FROM {table} WHERE {column}" for table in child_tables)
    return [row_id for (row_id,) in execute_sql(tx, f"{references} EXCEPT SELECT id FROM {parent_table}")]


def _remove_dangling_references(tx: Transaction) -> int:
    """Apply each key's ON DELETE action to the rows whose parent is lost, and return the number changed."""
    row_count = 0
    for table in SQLModel.metadata.tables.values():
        for key in table.foreign_keys:
            column = key.parent.name
            is_nullable = key.ondelete == "SET NULL" and (table.name, column) not in _REQUIRED_COLUMNS
            is_cleared = is_nullable or (table.name, column) in _DETACHED_COLUMNS
            action = f'UPDATE "{table.name}" SET "{column}" = NULL' if is_cleared else f'DELETE FROM "{table.name}"'
            condition = f'"{column}" IS NOT NULL AND "{column}" NOT IN (SELECT id FROM "{key.column.table.name}")'
            row_count += execute_sql(tx, f"{action} WHERE {condition}").rowcount
    return row_count
