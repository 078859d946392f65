"""Selects the token-bounded part of the profile that is in every prompt."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from companion.core.types.memories import Memory, MemoryKind, MemoryStatus, MemorySubject, ProfileSection
from companion.memory.profile.ranking_cache import SectionRankings
from companion.memory.profile.sections import RankedMemory, load_memories
from companion.memory.supersession import get_latest_successor
from companion.store.sql import IN_JSON, execute_sql, to_json_array
from companion.store.tables.memories import MemoryRow
from companion.store.transaction import Snapshot

MAX_PROFILE_TOKENS = 600
PROMPT_TOKENS_PER_PROFILE_TOKEN = 8
LINE_OVERHEAD_TOKENS = 13
"""The tokens of a line's date and punctuation."""
POSITION_PENALTY = 0.7
"""Subtracted from a memory's rank for each better one in its section, so that no section crowds out the others."""
ESSENTIAL_SHARE = 0.7
"""The share of the budget on which safety facts and instructions have first call."""
MAX_LINE_SHARE = 0.3
TOLERANCE = 0.25
"""The share of the budget by which a session's profile may grow before it is selected afresh."""

_SELECT_CITING_IDS = f"SELECT memory_id FROM evidence WHERE memory_id {IN_JSON} AND +message_id {IN_JSON}"


@dataclass(frozen=True)
class CompactProfile:
    stable: Sequence[Memory]
    """The lines for the system message. Within a session they change only if a memory is edited, replaced or gone."""
    additions: Sequence[Memory] = ()
    """Lines learned since `stable` was selected, for the per-turn block."""

    @property
    def memories(self) -> list[Memory]:
        return [*self.stable, *self.additions]


def get_profile_budget(prompt_tokens: int) -> int:
    return min(MAX_PROFILE_TOKENS, prompt_tokens // PROMPT_TOKENS_PER_PROFILE_TOKEN)


def select_profile(
    db: Snapshot, persona_id: int, budget: int, hot_ids: Collection[int] = (), rankings: SectionRankings | None = None
) -> list[Memory]:
    """Return the lines that fit `budget` tokens, leaving out `hot_ids`, which the prompt has already.

    Instructions are selected even if they are hot, because hot memories are quoted as records and not obeyed.
    """
    ranked_sections = (rankings or SectionRankings()).get_rankings(db, persona_id)
    candidates = sorted(_list_candidates(ranked_sections, hot_ids), key=lambda item: (-item.rank, item.id))
    essentials = [item for item in candidates if item.safety or item.section is ProfileSection.INSTRUCTIONS]
    others = [item for item in candidates if item.tokens <= budget * MAX_LINE_SHARE]
    selected_ids: dict[str, int] = {}
    used_tokens = 0
    for group, limit in ((essentials, budget * ESSENTIAL_SHARE), (others, budget)):
        for item in group:
            if item.fingerprint not in selected_ids and used_tokens + item.tokens + LINE_OVERHEAD_TOKENS <= limit:
                selected_ids[item.fingerprint] = item.id
                used_tokens += item.tokens + LINE_OVERHEAD_TOKENS
    return load_memories(db, list(selected_ids.values()))


def load_session_profile(
    db: Snapshot,
    persona_id: int,
    budget: int,
    hot_ids: Collection[int],
    stable_ids: Sequence[int] | None,
    history_ids: Collection[int],
    rankings: SectionRankings | None = None,
) -> CompactProfile:
    """Return the profile for one turn. `stable_ids` is the previous turn's `stable`, or None in a new session."""
    stable = _load_current_versions(db, persona_id, stable_ids or ())
    current_ids = {memory.id for memory in stable}
    selection = select_profile(db, persona_id, budget, set(hot_ids) - current_ids, rankings)
    if stable_ids is None:
        return CompactProfile(selection)
    missing = [memory for memory in selection if memory.id not in current_ids]
    parameters = to_json_array(memory.id for memory in missing), to_json_array(history_ids)
    ids_in_history = {memory_id for (memory_id,) in execute_sql(db, _SELECT_CITING_IDS, *parameters)}
    additions = [
        item for item in missing if item.id not in ids_in_history or item.section is ProfileSection.INSTRUCTIONS
    ]
    # A few additions cost less in each turn than one miss of the prefix cache, but a whole import doesn't.
    is_outdated = _count_tokens(additions) > budget * TOLERANCE or (
        _count_tokens(stable) + _count_tokens(additions) > budget * (1 + TOLERANCE)
    )
    return CompactProfile(selection) if is_outdated else CompactProfile(stable, additions)


def _list_candidates(ranked_sections: list[list[RankedMemory]], hot_ids: Collection[int]) -> Iterator[RankedMemory]:
    for ranking in ranked_sections:
        for position, item in enumerate(ranking):
            # Notes expire within a session, so they reach the prompt through the hot tier instead.
            if item.kind != MemoryKind.NOTE and (item.id not in hot_ids or item.section is ProfileSection.INSTRUCTIONS):
                yield replace(item, rank=item.rank - POSITION_PENALTY * position)


def _load_current_versions(db: Snapshot, persona_id: int, ids: Sequence[int]) -> list[Memory]:
    """Replace each superseded memory in `ids` with its successor, and drop those that have left the profile."""
    memories: dict[int, Memory] = {}
    for memory in load_memories(db, ids):
        if memory.status is MemoryStatus.SUPERSEDED:
            memory = get_latest_successor(db, db.require_row(MemoryRow, memory.id)).to_value(Memory)
        is_visible = memory.persona_id in (None, persona_id) and memory.subject is MemorySubject.USER
        if is_visible and memory.status is MemoryStatus.LIVE and memory.section and memory.kind is not MemoryKind.NOTE:
            memories.setdefault(memory.id, memory)
    return list(memories.values())


def _count_tokens(memories: Sequence[Memory]) -> int:
    return sum(memory.tokens + LINE_OVERHEAD_TOKENS for memory in memories)
