"""Loads the current message, memory or source data for the top-ranked segments."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from companion.core.clock import from_epoch_seconds
from companion.core.types.memories import Memory, MemoryKind, MemoryOrigin, Tier
from companion.core.types.messages import Role
from companion.core.types.recall import RecallHit
from companion.store.sql import IN_JSON, execute_sql, to_json_array
from companion.store.tables.memories import MemoryRow
from companion.store.transaction import Snapshot

_SEGMENTS = f"""
    SELECT segment.id, segment.text, message.id, memory.id, source.id, coalesce(time, said_at, source.changed_at),
        role, speaker, imported_id, memory.kind, memory.title, memory.text, tier, memory.origin, importance
    FROM segment LEFT JOIN message ON message.id = message_id LEFT JOIN memory ON memory.id = memory_id
        LEFT JOIN source ON source.id = source_id
    WHERE segment.id {IN_JSON}
"""
_EVIDENCE = f"""
    SELECT memory_id, message_id, imported_id, quote FROM evidence CROSS JOIN message ON message.id = message_id
    WHERE memory_id {IN_JSON} AND +active ORDER BY time DESC, message_id DESC
"""


@dataclass(frozen=True)
class MessageCitation:
    """A message cited as evidence for a memory."""

    message_id: int
    imported_ids: tuple[str, ...]
    quote: str


@dataclass(frozen=True)
class SegmentDetails:
    hit: RecallHit
    """Its `score` and `reason` are not yet set."""
    text: str
    is_cold: bool = False
    is_verbatim: bool = False
    """Whether the memory is an unmodified sentence of the user's."""
    importance: float = 0
    citations: Sequence[MessageCitation] = field(default=())
    """Sorted by time, latest first."""


def load_segment_details(db: Snapshot, segment_ids: Iterable[int]) -> dict[int, SegmentDetails]:
    """Return the details by segment id, omitting expired notes."""
    rows = execute_sql(db, _SEGMENTS, to_json_array(segment_ids)).fetchall()
    citations = defaultdict(list)
    for memory_id, message_id, imported_id, quote in execute_sql(
        db, _EVIDENCE, to_json_array({row[3] for row in rows} - {None})
    ):
        citations[memory_id].append(MessageCitation(message_id, _to_tuple(imported_id), quote))
    items = {}
    for segment_id, text, message_id, memory_id, source_id, seconds, role, speaker, imported_id, *memory in rows:
        kind, title, full_text, tier, origin, importance = memory
        if kind == MemoryKind.NOTE and _is_expired(db, memory_id):
            continue
        hit = RecallHit(
            kind=kind or ("message" if message_id else "document"),
            text=f"{title}\n{full_text}"
            if kind == MemoryKind.SKILL
            else f"{title}: {text}"
            if kind == MemoryKind.TOPIC
            else text,
            time=from_epoch_seconds(seconds),
            score=0,
            reason="",
            role=role and Role(role),
            speaker=speaker or "",
            memory_id=memory_id,
            source_id=source_id,
            message_ids=(message_id,) if message_id else (),
            imported_ids=_to_tuple(imported_id),
        )
        items[segment_id] = SegmentDetails(
            hit, text, tier == Tier.COLD, origin == MemoryOrigin.DETECTED, importance or 0, citations[memory_id]
        )
    return items


def _is_expired(db: Snapshot, memory_id: int) -> bool:
    expires_at = db.require_row(MemoryRow, memory_id).to_value(Memory).expires_at
    return expires_at is not None and expires_at <= db.now


def _to_tuple(imported_id: str | None) -> tuple[str, ...]:
    return () if imported_id is None else (imported_id,)
