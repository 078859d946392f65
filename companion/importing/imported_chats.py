"""Lists imported chats and appends them to the live history."""

from sqlalchemy import func
from sqlmodel import col, select

from companion.core.clock import from_epoch_seconds
from companion.core.types.imports import ImportedChat
from companion.core.types.messages import SessionState
from companion.store import message_tree
from companion.store.engine import get_raw_connection
from companion.store.tables.imports import ChatRow
from companion.store.tables.messages import MessageRow, SessionRow
from companion.store.transaction import Snapshot, Transaction

_APPEND_BATCH_SIZE = 1000
_CHATS_SQL = """
    SELECT chat.id, title, service, count(*), count(position), max(message.id), min(time), max(time)
    FROM chat CROSS JOIN message ON message.chat_id = chat.id
    WHERE chat.persona_id = ?1 AND (?2 IS NULL OR chat.id IN (SELECT chat_id FROM message WHERE import_id = ?2))
    GROUP BY chat.id ORDER BY max(time) DESC
"""


def list_imported_chats(db: Snapshot, persona_id: int, import_id: int | None) -> list[ImportedChat]:
    """Return the persona's imported chats, most recent first, optionally only those of `import_id`."""
    size_query = select(SessionRow.chat_id, func.count(), func.sum(SessionRow.tokens)).group_by(col(SessionRow.chat_id))
    held_rows = db.exec(size_query.filter_by(persona_id=persona_id, state=SessionState.HELD))
    held_sizes = {chat_id: sizes for chat_id, *sizes in held_rows}
    rows = get_raw_connection(db.connection()).execute(_CHATS_SQL, [persona_id, import_id])
    return [
        ImportedChat(
            id=chat_id,
            title=title,
            service=service,
            message_count=message_count,
            first_time=from_epoch_seconds(first_time),
            last_time=from_epoch_seconds(last_time),
            last_message_id=last_id,
            continued=live_count == message_count,
            held_session_count=held_sizes.get(chat_id, (0, 0))[0],
            held_token_count=held_sizes.get(chat_id, (0, 0))[1],
        )
        for chat_id, title, service, message_count, live_count, last_id, first_time, last_time in rows
    ]


def append_to_history(tx: Transaction, chat_id: int, after_id: int) -> int | None:
    """Append the next batch after `after_id` to the live history. Return its last id, or None if done."""
    persona_id = tx.require_row(ChatRow, chat_id).persona_id
    query = select(MessageRow.id).where(MessageRow.chat_id == chat_id, MessageRow.id > after_id)
    ids = tx.exec(query.filter_by(position=None).order_by(col(MessageRow.id)).limit(_APPEND_BATCH_SIZE)).all()
    parents = [next((row.id for row in message_tree.list_latest_messages(tx, persona_id, 1)), None), *ids]
    start = message_tree.get_next_position(tx, persona_id)
    get_raw_connection(tx.connection()).executemany(
        "UPDATE message SET position = ?, parent_id = ? WHERE id = ?",
        [(start + index, parents[index], message_id) for index, message_id in enumerate(ids)],
    )
    return ids[-1] if ids else None
