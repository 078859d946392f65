"""Pure functions from memory rows and the current time to changes. Times are Unix timestamps, for speed."""

from collections.abc import Iterable
from datetime import timedelta
from typing import NamedTuple

from companion.core.types.memories import TRASH_LIFETIME, CommitmentOutcome, MemoryKind, MemoryStatus, get_note_lifetime
from companion.core.types.tiers import DEMOTION_DELAY, LOWER_TIER, MoveCause, TierMove

DAY = 86_400
DECAY_PERIOD = 30 * DAY
DECAY_STEP = 0.5
DECAY_EXEMPT_IMPORTANCE = 8
MIN_IMPORTANCE = 1
LAPSES_AFTER_DUE = 3 * DAY
LAPSES_UNDATED = 30 * DAY

_DEMOTION_SECONDS = {tier.value: span.total_seconds() for tier, span in DEMOTION_DELAY.items()}
_DEMOTIONS = {tier.value: (tier, cooler, MoveCause.UNUSED) for tier, cooler in LOWER_TIER.items()}
_LIVE, _RETRACTED, _NOTE, _OPEN = (
    MemoryStatus.LIVE.value,
    MemoryStatus.RETRACTED.value,
    MemoryKind.NOTE.value,
    CommitmentOutcome.OPEN.value,
)


class MaintenanceState(NamedTuple):
    id: int
    kind: str
    status: str
    tier: str
    pinned: bool
    by_user: bool
    importance: float
    outcome: str | None
    transient: bool
    lifetime: float | None
    said_at: float
    due_at: float | None
    idle_since: float
    """Time of the last use, change or applied decay."""
    active_at: float
    """Time of the last use or tier move."""
    retracted_at: float | None


class ImportanceDecay(NamedTuple):
    id: int
    steps: int
    """Number of complete decay periods since `idle_since`."""


def plan_expiry(rows: Iterable[MaintenanceState], now: float) -> list[int]:
    notes = (row for row in rows if row.kind == _NOTE and row.status == _LIVE)
    return [row.id for row in notes if row.lifetime == 0 or (not row.pinned and _is_expired(row, now))]


def plan_lapses(rows: Iterable[MaintenanceState], now: float) -> list[int]:
    return [
        row.id
        for row in rows
        if row.outcome == _OPEN
        and row.status == _LIVE
        and not row.by_user
        and now >= (row.said_at + LAPSES_UNDATED if row.due_at is None else row.due_at + LAPSES_AFTER_DUE)
    ]


def plan_decay(rows: Iterable[MaintenanceState], now: float) -> list[ImportanceDecay]:
    return [
        ImportanceDecay(row.id, int(steps))
        for row in rows
        if (steps := (now - row.idle_since) // DECAY_PERIOD) > 0
        and MIN_IMPORTANCE < row.importance < DECAY_EXEMPT_IMPORTANCE
        and row.status == _LIVE
        and not (row.pinned or row.by_user)
    ]


def plan_demotions(rows: Iterable[MaintenanceState], now: float) -> list[TierMove]:
    return [
        TierMove(row.id, *_DEMOTIONS[row.tier])
        for row in rows
        if row.tier in _DEMOTION_SECONDS
        and now - row.active_at >= _DEMOTION_SECONDS[row.tier]
        and row.status == _LIVE
        and not row.pinned
    ]


def plan_purge(rows: Iterable[MaintenanceState], now: float) -> list[int]:
    """Return the ids trashed over `TRASH_LIFETIME` ago. A `retracted_at` before a past `said_at` is wrong."""
    cutoff = now - TRASH_LIFETIME.total_seconds()
    return [
        row.id
        for row in rows
        if row.retracted_at is not None
        and row.status == _RETRACTED
        and row.retracted_at < cutoff
        and not row.retracted_at < row.said_at <= now
    ]


def _is_expired(note: MaintenanceState, now: float) -> bool:
    lifetime = get_note_lifetime(note.transient, None if note.lifetime is None else timedelta(seconds=note.lifetime))
    return lifetime is not None and note.said_at + lifetime.total_seconds() <= now
