"""Exports a transcript as JSON Lines, one object per message."""

import json
from collections.abc import Iterator
from datetime import datetime, tzinfo
from pathlib import Path
from typing import NamedTuple

from companion.core.clock import from_epoch_seconds
from companion.core.i18n import tr
from companion.core.types.messages import Role
from companion.importing.export.output import open_text_output
from companion.persona import repository
from companion.store.sql import execute_sql
from companion.store.transaction import Snapshot


class TranscriptMessage(NamedTuple):
    id: str
    chat_id: int | None
    role: str
    speaker: str
    time: datetime
    """In the user's time zone."""
    text: str


_MESSAGES_SQL = """
    SELECT coalesce(nullif(imported_id, ''), 'm' || id), chat_id, role, speaker, time, text FROM message
    WHERE persona_id = ? AND active AND text != ''
"""
_encode_json = json.JSONEncoder(ensure_ascii=False).encode


def iter_transcript(db: Snapshot, persona_id: int, user_name: str, zone: tzinfo) -> Iterator[TranscriptMessage]:
    """Yield the messages of each imported chat, then those of the live chat's active branch."""
    names = {Role.USER: user_name or tr("You"), Role.PERSONA: repository.require_persona(db, persona_id).name}
    for sql_suffix in ("chat_id IS NOT NULL ORDER BY chat_id, id", "+chat_id IS NULL ORDER BY position"):
        rows = execute_sql(db, f"{_MESSAGES_SQL} AND {sql_suffix}", persona_id)
        for message_id, chat_id, role, speaker, time, text in rows:
            local_time = from_epoch_seconds(time).astimezone(zone)
            yield TranscriptMessage(message_id, chat_id, role, speaker or names.get(role, "?"), local_time, text)


def write_transcript(db: Snapshot, path: Path, persona_id: int, user_name: str, zone: tzinfo) -> None:
    with open_text_output(path) as output:
        for message_id, _, role, speaker, time, text in iter_transcript(db, persona_id, user_name, zone):
            record = {"id": message_id, "speaker": speaker, "role": role, "time": time.isoformat(), "text": text}
            # Some parsers treat these three code points as line terminators.
            line = _encode_json(record).replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
            output.write(line.replace("\x85", "\\u0085") + "\n")
