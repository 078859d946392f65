"""Tier assignment on creation, use, pinning and manual moves."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from sqlmodel import col, select

from companion.core.errors import InputError
from companion.core.i18n import tr
from companion.core.text import truncate_text
from companion.core.types.memories import MemoryKind, MemoryStatus, MemorySubject, PinReason, Tier
from companion.core.types.tiers import HIGHER_TIER, USES_TO_PROMOTE, MoveCause
from companion.memory.policy import MemoryPolicy
from companion.memory.tiers.budget import (
    HotEntry,
    enforce_hot_budget,
    fits_budget,
    list_hot_entries,
    list_pinned_entries,
)
from companion.memory.tiers.moves import move_to_tier
from companion.store.tables.memories import MemoryRow
from companion.store.transaction import Transaction, is_in

MIN_HOT_IMPORTANCE = 7
COLD_IMPORT_AGE = timedelta(days=30)


def choose_initial_tier(kind: MemoryKind, importance: float, age: timedelta, imported: bool) -> Tier:
    if imported and age > COLD_IMPORT_AGE:
        return Tier.COLD
    return Tier.HOT if importance >= MIN_HOT_IMPORTANCE or kind is MemoryKind.NOTE else Tier.WARM


def assign_tier(tx: Transaction, row: MemoryRow, policy: MemoryPolicy, imported: bool) -> None:
    row.moved_at = tx.now
    pin_for_safety(tx, row, policy)
    match choose_initial_tier(row.kind, row.importance, tx.now - row.said_at, imported):
        case Tier.HOT:
            _promote_to_hot(tx, row, policy, MoveCause.NEW)
        case Tier.COLD if not row.pin:
            row.tier = Tier.COLD


def pin_for_safety(tx: Transaction, row: MemoryRow, policy: MemoryPolicy) -> None:
    if not row.safety or row.pin or row.subject is not MemorySubject.USER or row.kind is MemoryKind.NOTE:
        return
    if _make_safety_pin_fit(tx, row, policy.hot_tokens // 2) and _can_promote(tx, row, policy):
        row.pin = PinReason.SAFETY
        move_to_tier(tx, row, Tier.HOT, MoveCause.PINNED)
        enforce_hot_budget(tx, policy, row)


def record_uses(tx: Transaction, memory_ids: Iterable[int], policy: MemoryPolicy) -> None:
    """Count one use of each recalled memory, and promote those that reach `USES_TO_PROMOTE`."""
    query = select(MemoryRow).where(is_in(MemoryRow.id, memory_ids)).order_by(col(MemoryRow.id))
    rows = [row for row in tx.exec(query) if row.status is MemoryStatus.LIVE]
    for row in rows:
        row.used_at, row.uses = tx.now, min(row.uses + 1, USES_TO_PROMOTE)
    for row in [row for row in rows if row.uses == USES_TO_PROMOTE and row.tier in HIGHER_TIER]:
        if row.tier is Tier.COLD:
            move_to_tier(tx, row, Tier.WARM, MoveCause.USED)
        else:
            _promote_to_hot(tx, row, policy, MoveCause.USED)


def pin_memory(tx: Transaction, row: MemoryRow, policy: MemoryPolicy) -> None:
    _require_budget(row, list_pinned_entries(tx, PinReason.USER), policy)
    row.pin, row.by_user = PinReason.USER, True
    move_to_tier(tx, row, Tier.HOT, MoveCause.PINNED)
    enforce_hot_budget(tx, policy, row)


def unpin_memory(tx: Transaction, row: MemoryRow) -> None:
    """Remove the pin. The memory stays hot for a day and is never pinned automatically again."""
    if row.pin:
        row.pin, row.by_user, row.moved_at = None, True, tx.now


def move_manually(tx: Transaction, row: MemoryRow, tier: Tier, policy: MemoryPolicy) -> None:
    if tier is Tier.HOT:
        _require_budget(row, list_pinned_entries(tx, *PinReason), policy)
    else:
        unpin_memory(tx, row)
    move_to_tier(tx, row, tier, MoveCause.MANUAL)
    enforce_hot_budget(tx, policy, row)


def _make_safety_pin_fit(tx: Transaction, row: MemoryRow, token_budget: int) -> bool:
    """Return whether `row` fits among the safety pins, after unpinning imported ones of lower priority if necessary."""
    entries = list_pinned_entries(tx, PinReason.SAFETY)
    if fits_budget(row, entries, token_budget):
        return True
    query = select(MemoryRow).where(is_in(MemoryRow.id, [entry.id for entry in entries]), col(MemoryRow.import_id) > 0)
    evicted_rows = {}
    for other in sorted(tx.exec(query.where(MemoryRow.persona_id == row.persona_id)), key=_get_pin_priority):
        if _get_pin_priority(other) >= _get_pin_priority(row):
            break
        evicted_rows[other.id] = other
        if fits_budget(row, (entry for entry in entries if entry.id not in evicted_rows), token_budget):
            for evicted_row in evicted_rows.values():
                evicted_row.pin = None
                move_to_tier(tx, evicted_row, Tier.WARM, MoveCause.OVER_BUDGET)
            return True
    return False


def _get_pin_priority(row: MemoryRow) -> tuple[bool, float, datetime]:
    return row.import_id is None, row.importance, row.said_at


def _promote_to_hot(tx: Transaction, row: MemoryRow, policy: MemoryPolicy, cause: MoveCause) -> None:
    if row.tier is not Tier.HOT and _can_promote(tx, row, policy):
        move_to_tier(tx, row, Tier.HOT, cause)
        enforce_hot_budget(tx, policy, row)


def _can_promote(tx: Transaction, row: MemoryRow, policy: MemoryPolicy) -> bool:
    """An automatic promotion never evicts a pinned memory, and a persona's memory never evicts a shared one."""
    retained = [other for other in list_hot_entries(tx) if other.pin or (row.persona_id and other.persona_id is None)]
    return fits_budget(row, retained, policy.hot_tokens)


def _require_budget(row: MemoryRow, retained: list[HotEntry], policy: MemoryPolicy) -> None:
    if row.status is not MemoryStatus.LIVE:
        raise InputError(tr("Only a memory that is in use can be pinned or made hot."))
    if not fits_budget(row, retained, policy.hot_tokens):
        raise InputError(
            tr("There is no room for “{text}” among the hot memories, which hold {tokens} tokens.").format(
                text=truncate_text(row.text, 40), tokens=policy.hot_tokens
            ),
            tr("Unpin something, shorten it, or give hot memories more room in Settings."),
        )
