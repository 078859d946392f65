"""The hot tier's token budget, which covers a persona's own and the shared hot memories together."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from sqlmodel import select

from companion.core.types.memories import Memory, PinReason, Tier
from companion.core.types.tiers import MoveCause
from companion.memory.policy import MemoryPolicy
from companion.memory.tiers.moves import move_to_tier
from companion.store.sql import execute_sql
from companion.store.tables.memories import MemoryRow
from companion.store.transaction import Snapshot, Transaction, is_in

_HOT_ENTRIES = """
    SELECT id, persona_id, pin, tokens, max(moved_at, coalesce(used_at, 0)) FROM memory
    WHERE status = 'live' AND tier = 'hot'
"""
_PIN_PRIORITY: dict[str | None, int] = {None: 0, PinReason.SAFETY: 1, PinReason.USER: 2}


class HotEntry(NamedTuple):
    """The budget-related columns of a hot memory. Every write reads all entries, so full rows would be too slow."""

    id: int
    persona_id: int | None
    pin: str | None
    tokens: int
    active_at: float


def list_hot_entries(db: Snapshot) -> list[HotEntry]:
    """Return the hot entries of all scopes."""
    db.flush()
    return list(map(HotEntry._make, execute_sql(db, _HOT_ENTRIES)))


def list_pinned_entries(db: Snapshot, *pins: PinReason) -> list[HotEntry]:
    return [entry for entry in list_hot_entries(db) if entry.pin in pins]


def list_hot_memories(db: Snapshot, persona_id: int, policy: MemoryPolicy) -> list[Memory]:
    """Return the hot memories that fit `policy.hot_tokens`, oldest first. Pinned memories have priority."""
    memories, token_budget = [], policy.hot_tokens
    priorities = {entry.id: _get_priority(entry) for entry in _filter_visible(list_hot_entries(db), persona_id)}
    rows = db.exec(select(MemoryRow).where(is_in(MemoryRow.id, priorities)))
    for row in sorted(rows, key=lambda row: priorities[row.id], reverse=True):
        memory = row.to_value(Memory)
        if row.tokens <= token_budget and (memory.expires_at is None or memory.expires_at > db.now):
            memories.append(memory)
            token_budget -= row.tokens
    return sorted(memories, key=lambda memory: memory.id)


def get_last_active_time(row: MemoryRow) -> datetime:
    return max(row.moved_at, row.used_at or row.moved_at)


def fits_budget(row: MemoryRow, retained: Iterable[HotEntry], token_budget: int) -> bool:
    """Return whether `row` and the `retained` entries fit `token_budget` for every persona that can see `row`."""
    others = [other for other in retained if other.id != row.id]
    scopes = {row.persona_id} if row.persona_id else {None, *(other.persona_id for other in others)}
    return all(
        row.tokens + sum(other.tokens for other in _filter_visible(others, scope)) <= token_budget for scope in scopes
    )


def enforce_hot_budget(tx: Transaction, policy: MemoryPolicy, new_row: MemoryRow | None = None) -> None:
    """Evict to the warm tier until the budget is met: persona memories before shared, least recently used first."""
    entries = set(list_hot_entries(tx))
    for scope in sorted({entry.persona_id or 0 for entry in entries}):
        visible = _filter_visible(entries, scope)
        excess = sum(entry.tokens for entry in visible) - policy.hot_tokens
        if excess <= 0:
            continue
        eviction_order = sorted(
            (entry for entry in visible if entry.pin != PinReason.USER),
            key=lambda entry: (
                entry.tokens <= policy.hot_tokens,
                _PIN_PRIORITY[entry.pin],
                new_row is not None and entry.id == new_row.id,
                entry.persona_id is None,
                _get_priority(entry),
            ),
        )
        for entry in eviction_order:
            if excess <= 0:
                break
            excess -= entry.tokens
            entries.remove(entry)
            row = tx.require_row(MemoryRow, entry.id)
            row.pin = None
            move_to_tier(tx, row, Tier.WARM, MoveCause.OVER_BUDGET)


def _filter_visible(entries: Iterable[HotEntry], persona_id: int | None) -> list[HotEntry]:
    return [entry for entry in entries if entry.persona_id in (None, persona_id)]


def _get_priority(entry: HotEntry) -> tuple[int, float, int]:
    return _PIN_PRIORITY[entry.pin], entry.active_at, entry.id
