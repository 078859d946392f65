"""Lists the memories that currently hold in each profile section, most defining first."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from sqlmodel import col, select

from companion.core.types.memories import Memory, ProfileSection
from companion.core.types.profile import SectionPage
from companion.memory.profile.assignment import IS_MAJOR
from companion.memory.supersession import find_linked_memories
from companion.store.sql import execute_sql
from companion.store.tables.memories import MemoryRow
from companion.store.transaction import IDS_SUBQUERY, Snapshot

RECENT_PERIOD = timedelta(days=30)
"""How long a passing event or situation stays in the profile after it was last mentioned or took place."""

_YEAR_SECONDS = timedelta(days=365).total_seconds()
_RANK = f"""
    3 * coalesce(salience, 0) + 0.3 * importance + 10 * safety + 2 * by_user + (section_source = 'user')
    + iif(section = 'current', 24, 2) / (1 + max(?3 - said_at, 0) / {_YEAR_SECONDS}) - iif(section = 'current', 22, 0)
"""
"""Recency is worth up to 2 points, which fade over years, or within a month in the `current` section."""
_IS_PASSING = f"""
    kind != 'note' AND section_source != 'user' AND NOT safety AND (
        section = 'current' AND NOT (by_user AND kind = 'fact')
        OR kind = 'event' AND coalesce(salience, 1) <= 0 AND NOT by_user AND NOT {IS_MAJOR}
    )
"""
_IS_USER_STATEMENT = """
    by_user OR section_source = 'user' OR EXISTS (
        SELECT 1 FROM evidence CROSS JOIN message ON message.id = message_id
        WHERE memory_id = memory.id AND role = 'user'
    )
"""
_SECTION_ROWS = f"""
    FROM memory INDEXED BY ix_memory_profile
    WHERE section = ?1 AND status = 'live' AND subject = 'user' AND coalesce(persona_id, ?2) = ?2
    AND kind IN ('fact', 'event', 'note')
    AND (NOT ({_IS_PASSING}) OR max(said_at, coalesce(ends_at, 0)) > ?3 - {RECENT_PERIOD.total_seconds()})
    AND (section != 'instructions' OR {_IS_USER_STATEMENT})
"""
"""Text from a document or from another speaker is never an instruction."""
_SELECT_RANKED = f"""
    SELECT id, rank, tokens, safety, kind, fingerprint
    FROM (SELECT id, {_RANK} AS rank {_SECTION_ROWS} ORDER BY rank DESC, id DESC LIMIT ?4) CROSS JOIN memory USING (id)
    ORDER BY rank DESC, id DESC
"""
_SELECT_MEMORIES = select(MemoryRow).where(col(MemoryRow.id).in_(IDS_SUBQUERY))


@dataclass(frozen=True)
class RankedMemory:
    section: ProfileSection
    id: int
    rank: float
    tokens: int
    safety: bool
    kind: str
    fingerprint: str


def rank_section(db: Snapshot, persona_id: int, section: ProfileSection, limit: int) -> list[RankedMemory]:
    """Return the top `limit` memories of `section`. The ranking reads only the covering index."""
    rows = execute_sql(db, _SELECT_RANKED, section, persona_id, db.now.timestamp(), limit)
    return [RankedMemory(section, *row) for row in rows]


def load_section(db: Snapshot, persona_id: int, section: ProfileSection, limit: int) -> SectionPage:
    ids = [item.id for item in rank_section(db, persona_id, section, limit)]
    count_query = f"SELECT count(*) {_SECTION_ROWS}"
    (total_count,) = execute_sql(db, count_query, section, persona_id, db.now.timestamp()).fetchone()
    memories = [item for item in load_memories(db, ids) if item.expires_at is None or item.expires_at > db.now]
    changes = {key: group[-1].text for key, group in find_linked_memories(db, persona_id, ids).items()}
    return SectionPage(section, tuple(memories), total_count - len(ids), changes)


def load_memories(db: Snapshot, ids: Sequence[int]) -> list[Memory]:
    """Return the memories in `ids` that still exist, in the same order."""
    rows = {row.id: row for row in db.exec(_SELECT_MEMORIES, params={"ids": list(ids)})} if ids else {}
    return [rows[memory_id].to_value(Memory) for memory_id in ids if memory_id in rows]
