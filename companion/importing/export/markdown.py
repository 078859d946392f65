"""Exports a persona's memories and chats as Markdown."""

import re
from collections.abc import Iterator
from datetime import tzinfo
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from sqlmodel import col, select

from companion.core.i18n import tr
from companion.core.types.memories import MemoryKind, MemoryStatus
from companion.importing.export.output import open_text_output
from companion.importing.export.transcript import iter_transcript
from companion.memory.policy import build_scope_filter
from companion.persona import repository
from companion.store.tables.imports import ChatRow
from companion.store.tables.memories import MemoryRow
from companion.store.transaction import Snapshot

_HEADINGS = {
    MemoryKind.FACT: tr("Facts"),
    MemoryKind.EVENT: tr("Events"),
    MemoryKind.NOTE: tr("Notes"),
    MemoryKind.PROMISE: tr("Promises"),
    MemoryKind.EXPECTATION: tr("Expectations"),
    MemoryKind.THOUGHT: tr("Thoughts"),
    MemoryKind.SUMMARY: tr("Summaries"),
    MemoryKind.TOPIC: tr("Topics"),
    MemoryKind.SKILL: tr("Skills"),
}


def write_markdown(db: Snapshot, path: Path, persona_id: int, user_name: str, zone: tzinfo) -> None:
    persona = repository.require_persona(db, persona_id)
    with open_text_output(path) as output:
        output.write(f"# {_format_inline(persona.name)}\n")
        if persona.identity:
            output.write(f"\n{_format_blockquote(persona.identity)}\n")
        output.writelines(_format_memories(db, persona_id, zone))
        output.writelines(_format_chats(db, persona_id, user_name, zone))


def _format_memories(db: Snapshot, persona_id: int, zone: tzinfo) -> Iterator[str]:
    query = select(MemoryRow.title, MemoryRow.text, MemoryRow.said_at).filter_by(status=MemoryStatus.LIVE)
    query = query.where(build_scope_filter(persona_id)).order_by(col(MemoryRow.said_at))
    yield f"\n## {tr('Memories')}\n"
    for kind, heading in _HEADINGS.items():
        rows = db.exec(query.where(MemoryRow.kind == kind)).all()
        if rows:
            yield f"\n### {heading}\n\n"
        for title, text, said_at in rows:
            if title:
                yield f"**{_format_inline(title)}**\n\n{_format_blockquote(text)}\n\n"
            else:
                yield f"- {said_at.astimezone(zone):%Y-%m-%d}: {_format_inline(text)}\n"


def _format_chats(db: Snapshot, persona_id: int, user_name: str, zone: tzinfo) -> Iterator[str]:
    for chat_id, messages in groupby(iter_transcript(db, persona_id, user_name, zone), attrgetter("chat_id")):
        yield f"\n## {_format_inline(db.require_row(ChatRow, chat_id).title) if chat_id else tr('Conversation')}\n"
        for day, day_messages in groupby(messages, lambda message: message.time.date()):
            yield f"\n### {day}\n"
            for message in day_messages:
                yield f"\n**{_format_inline(message.speaker)}**, {message.time:%H:%M}\n"
                yield f"{_format_blockquote(message.text)}\n"


def _escape_markup(text: str) -> str:
    """Escape HTML tags and image links in `text`, so that a viewer neither runs nor fetches them."""
    return re.sub(r"<(?=[A-Za-z/!?])", "&lt;", text).replace("![", "!&#91;")


def _format_inline(text: str) -> str:
    return _escape_markup(" ".join(text.split()))


def _format_blockquote(text: str) -> str:
    """Format `text` as a blockquote, which confines an unclosed code fence."""
    return "\n".join(f"> {line}".rstrip() for line in _escape_markup(text).splitlines())
