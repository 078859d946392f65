"""Runs maintenance per scope in short transactions, so that it never blocks a turn for long."""

import asyncio
from collections import Counter, defaultdict
from datetime import date, datetime

from sqlalchemy import func
from sqlmodel import col, delete, select

from companion.core.trusted_clock import TrustedClock
from companion.core.types.memories import Tier
from companion.core.types.tiers import MaintenanceReport, TierMove
from companion.memory.deletion.evidence_cascade import delete_memories
from companion.memory.maintenance.planners import (
    DECAY_PERIOD,
    DECAY_STEP,
    MIN_IMPORTANCE,
    ImportanceDecay,
    MaintenanceState,
    plan_decay,
    plan_demotions,
    plan_expiry,
    plan_lapses,
    plan_purge,
)
from companion.memory.maintenance.timestamps import apply_clock_correction, clamp_future_deletions
from companion.memory.policy import MemoryPolicy
from companion.memory.suppression.tombstones import add_tombstones
from companion.memory.tiers.budget import enforce_hot_budget
from companion.memory.tiers.moves import publish_moves
from companion.memory.tiers.statistics import record_counts
from companion.store.database import Database
from companion.store.engine import get_raw_connection
from companion.store.sql import IN_JSON, execute_sql, to_json_array
from companion.store.tables.memories import MemoryRow, TierMoveRow
from companion.store.tables.personas import PersonaRow
from companion.store.transaction import Transaction, is_in

BATCH_SIZE = 2000
MOVE_HISTORY_LIMIT = 2000

_IDLE_SINCE = "max(changed_at, coalesce(used_at, 0), coalesce(decayed_at, 0))"
_DEMOTE = "tier = :tier, uses = 0, moved_at = :now"
_DECAY = f"""
    importance = max({MIN_IMPORTANCE}, importance - {DECAY_STEP} * :steps),
    decayed_at = {_IDLE_SINCE} + {DECAY_PERIOD} * :steps
"""
_SELECT_STATES = f"""
    SELECT id, kind, status, tier, pin IS NOT NULL, by_user, importance, outcome, transient, lifetime, said_at,
        coalesce(ends_at, starts_at), {_IDLE_SINCE},
        max(moved_at, coalesce(used_at, 0)), retracted_at
    FROM memory WHERE persona_id IS ? AND id > ? ORDER BY id LIMIT ?
"""


async def synchronize_time(db: Database, trusted_clock: TrustedClock) -> datetime:
    """Repair the timestamps that a wrong wall clock left, and return the trusted time."""
    trusted_time = await asyncio.to_thread(trusted_clock.read_time)
    if correction := trusted_clock.get_correction():
        await db.write(apply_clock_correction, correction)
        await asyncio.to_thread(trusted_clock.clear_correction)
    if not trusted_clock.is_behind:
        await db.write(clamp_future_deletions)
    return trusted_time


async def run_maintenance(
    db: Database, policy: MemoryPolicy, today: date, persona_id: int | None = None, trusted_time: datetime | None = None
) -> MaintenanceReport:
    """Run maintenance for `persona_id`, or every persona if None, and then for the shared scope.

    Memories are aged only up to `trusted_time`, which defaults to the wall time.
    """
    personas = [persona_id] if persona_id else await db.read(lambda db: db.exec(select(PersonaRow.id)).all())
    counts: Counter[str] = Counter()
    for scope in (*personas, None):
        counts += await maintain_scope(db, scope, today, trusted_time)
    await db.write(_finish_maintenance, policy)
    return MaintenanceReport(**counts)


async def maintain_scope(
    db: Database, scope: int | None, today: date, trusted_time: datetime | None = None
) -> Counter[str]:
    counts: Counter[str] = Counter()
    cursor: int | None = 0
    while cursor is not None:
        cursor = await db.write(_maintain_batch, scope, cursor, today, trusted_time, counts)
    return counts


def _maintain_batch(
    tx: Transaction, scope: int | None, cursor: int, today: date, trusted_time: datetime | None, counts: Counter[str]
) -> int | None:
    """Process one batch of memories with ids above `cursor`. Return the next cursor, or None at the end."""
    rows = list(map(MaintenanceState._make, execute_sql(tx, _SELECT_STATES, scope, cursor, BATCH_SIZE)))
    next_cursor = rows[-1].id if len(rows) == BATCH_SIZE else None
    now = min(tx.now, trusted_time or tx.now).timestamp()
    if expired := set(plan_expiry(rows, now)):
        delete_memories(tx, expired)
        rows = [row for row in rows if row.id not in expired]
    lapsed = plan_lapses(rows, now)
    execute_sql(tx, f"UPDATE memory SET outcome = 'lapsed' WHERE id {IN_JSON}", to_json_array(lapsed))
    decays, moves = plan_decay(rows, now), plan_demotions(rows, now)
    _apply_decay_and_demotion(tx, decays, moves, now)
    if purged := plan_purge(rows, now):
        add_tombstones(tx, tx.exec(select(MemoryRow.text).where(is_in(MemoryRow.id, purged))).all(), erased=False)
        delete_memories(tx, purged)
    if next_cursor is None and (scope is None or tx.get(PersonaRow, scope) is not None):
        record_counts(tx, scope, today)
    counts.update(expired=len(expired), lapsed=len(lapsed), decayed=len(decays), demoted=len(moves), purged=len(purged))
    return next_cursor


def _apply_decay_and_demotion(
    tx: Transaction, decays: list[ImportanceDecay], moves: list[TierMove], now: float
) -> None:
    """Update each row once, grouped by identical change: an UPDATE costs about the same for any columns."""
    steps = {decay.id: decay.steps for decay in decays}
    groups: defaultdict[tuple[Tier | None, int], list[int]] = defaultdict(list)
    for memory_id, _, tier, _ in moves:
        groups[tier, steps.pop(memory_id, 0)].append(memory_id)
    for memory_id, count in steps.items():
        groups[None, count].append(memory_id)
    for (new_tier, count), ids in groups.items():
        changes = ", ".join([_DEMOTE] * bool(new_tier) + [_DECAY] * bool(count))
        values = {"tier": new_tier, "now": now, "steps": count, "ids": to_json_array(ids)}
        get_raw_connection(tx.connection()).execute(
            f"UPDATE memory SET {changes} WHERE id IN (SELECT value FROM json_each(:ids))", values
        )
    if moves:
        publish_moves(tx, moves)


def _finish_maintenance(tx: Transaction, policy: MemoryPolicy) -> None:
    enforce_hot_budget(tx, policy)
    max_id = tx.exec(select(func.max(TierMoveRow.id))).one() or 0
    tx.exec(delete(TierMoveRow).where(col(TierMoveRow.id) <= max_id - MOVE_HISTORY_LIMIT))
