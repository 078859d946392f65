"""Reads the latest messages at startup with plain sqlite3, avoiding the second that SQLAlchemy takes to import."""

import sqlite3
from contextlib import closing
from pathlib import Path

from companion.core.clock import from_epoch_seconds
from companion.core.types.messages import ChatPreview, Message, Role

_CURRENT_PERSONA_SQL = """
    SELECT id, name, avatar FROM persona WHERE deleted_at IS NULL AND NOT purging
    ORDER BY id IS (SELECT value FROM state WHERE key = 'persona' AND persona_id IS NULL) DESC, id LIMIT 1
"""
_LATEST_MESSAGES_SQL = """
    SELECT id, role, speaker, text, time FROM message
    WHERE persona_id = ? AND position IS NOT NULL AND active ORDER BY position DESC LIMIT ?
"""


def read_chat_preview(path: Path, count: int) -> ChatPreview | None:
    """Read the last `count` messages, read-only. Returns None on any error; `open_store` reports errors."""
    try:
        # Even a read-only connection deletes the WAL of an empty file, and the WAL may hold the only remaining data.
        if not path.stat().st_size:
            return None
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
            for persona_id, name, avatar in connection.execute(_CURRENT_PERSONA_SQL):
                rows = connection.execute(_LATEST_MESSAGES_SQL, (persona_id, count)).fetchall()
                messages = tuple(
                    Message(id=row_id, role=Role(role), speaker=speaker, text=text, time=from_epoch_seconds(time))
                    for row_id, role, speaker, text, time in reversed(rows)
                )
                return ChatPreview(name=name, avatar=avatar, messages=messages)
    except (OSError, sqlite3.Error, ValueError):
        return None
    return None
