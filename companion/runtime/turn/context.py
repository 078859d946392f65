"""Loads the persona text, profile, hot memories and lore for a turn."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from sqlmodel import col, select

from companion.core.types.memories import Memory, MemoryKind, MemoryStatus
from companion.core.types.personas import Mood
from companion.memory.policy import MemoryPolicy
from companion.memory.profile.compact import CompactProfile, get_profile_budget, load_session_profile
from companion.memory.profile.ranking_cache import SectionRankings
from companion.memory.supersession import find_superseding_memories
from companion.memory.tiers import list_hot_memories
from companion.persona.lore import select_lore
from companion.persona.prompt import CharacterNote, build_character_note, build_closing_prompt, build_persona_prompt
from companion.persona.repository import get_current_mood
from companion.runtime.turn.history import HistoryMessage
from companion.store.tables.memories import MemoryRow
from companion.store.tables.personas import PersonaRow
from companion.store.transaction import IDS_SUBQUERY, Snapshot

_MEMORIES_QUERY = select(MemoryRow).where(col(MemoryRow.id).in_(IDS_SUBQUERY)).order_by(col(MemoryRow.id))


@dataclass(frozen=True)
class PromptContext:
    persona: str
    closing: str
    note: CharacterNote | None
    mood: Mood | None
    profile: CompactProfile
    prefix_memories: Sequence[Memory]
    """Memories that were hot at session start. They stay in the system message all session, so it can be cached."""
    recent_memories: Sequence[Memory]
    """Notes, and memories that became hot during the session."""
    lore: Sequence[str]


def load_prompt_context(
    db: Snapshot,
    persona_id: int,
    user_name: str,
    policy: MemoryPolicy,
    prefix_ids: Collection[int] | None,
    profile_ids: Sequence[int] | None,
    messages: Sequence[HistoryMessage],
    token_budget: int,
    rankings: SectionRankings,
) -> PromptContext:
    """`prefix_ids` and `profile_ids` are None on a session's first turn. `token_budget` is for the whole prompt."""
    # Hold a reference so that the ORM's weak identity map keeps this row, which each call below reads.
    persona = db.require_row(PersonaRow, persona_id)
    hot_entries = list_hot_memories(db, persona_id, policy)
    if prefix_ids is None:
        prefix_ids = [memory.id for memory in hot_entries if memory.kind is not MemoryKind.NOTE]
    prefix_memories = load_live_memories(db, persona_id, prefix_ids)
    hot_ids = {*prefix_memories, *(memory.id for memory in hot_entries)}
    history_ids = [message.id for message in messages]
    profile_budget = get_profile_budget(token_budget)
    profile = load_session_profile(db, persona_id, profile_budget, hot_ids, profile_ids, history_ids, rankings)
    stable_ids, all_profile_ids = {item.id for item in profile.stable}, {item.id for item in profile.memories}
    profile = replace(profile, additions=[item for item in profile.additions if item.id not in prefix_memories])
    return PromptContext(
        persona=build_persona_prompt(db, persona_id, user_name, token_budget // 3),
        closing=build_closing_prompt(db, persona_id, user_name),
        note=build_character_note(db, persona_id, user_name),
        mood=get_current_mood(persona, db.now),
        profile=profile,
        prefix_memories=[memory for memory in prefix_memories.values() if memory.id not in stable_ids],
        recent_memories=[memory for memory in hot_entries if memory.id not in {*prefix_memories, *all_profile_ids}],
        lore=select_lore(db, persona_id, [message.text for message in messages], token_budget // 6, user_name),
    )


def load_live_memories(db: Snapshot, persona_id: int, ids: Collection[int]) -> dict[int, Memory]:
    rows = db.exec(_MEMORIES_QUERY, params={"ids": list(ids)})
    live_rows = (row for row in rows if row.status is MemoryStatus.LIVE and row.persona_id in (persona_id, None))
    return {row.id: row.to_value(Memory) for row in live_rows}


def load_corrections(db: Snapshot, message_ids: Collection[int]) -> list[Memory]:
    groups = find_superseding_memories(db, message_ids).values()
    return list({memory.id: memory for group in groups for memory in group}.values())
