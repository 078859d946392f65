"""Current and historical tier statistics."""

from datetime import date, timedelta

from sqlalchemy import func
from sqlmodel import col, or_, select

from companion.core.types.memories import Memory, MemoryStatus, Tier
from companion.core.types.tiers import (
    DEMOTION_DELAY,
    DailyTierCounts,
    TierMove,
    TierMoveRecord,
    TierOverview,
    TierProgress,
)
from companion.memory.policy import MemoryPolicy, build_scope_filter
from companion.memory.tiers.budget import get_last_active_time
from companion.store.tables.memories import MemoryRow, TierCountRow, TierMoveRow
from companion.store.transaction import Snapshot, Transaction, is_in

_LIVE = col(MemoryRow.status) == MemoryStatus.LIVE


def get_tier_overview(db: Snapshot, persona_id: int, policy: MemoryPolicy) -> TierOverview:
    hot_tokens = select(func.total(MemoryRow.tokens)).where(
        _LIVE, MemoryRow.tier == Tier.HOT, build_scope_filter(persona_id)
    )
    return TierOverview(_count_by_tier(db, persona_id), int(db.exec(hot_tokens).one()), policy.hot_tokens)


def list_tier_memories(db: Snapshot, persona_id: int, tier: Tier, offset: int, limit: int) -> list[TierProgress]:
    """Return a page of `tier`: pinned first, then those closest to promotion, then the most recently used."""
    active_at = func.max(MemoryRow.moved_at, func.coalesce(MemoryRow.used_at, 0))
    sort_key = col(MemoryRow.pin).is_not(None) if tier is Tier.HOT else col(MemoryRow.uses)
    query = select(MemoryRow.id).where(_LIVE, MemoryRow.tier == tier, build_scope_filter(persona_id))
    ids = db.exec(
        query.order_by(sort_key.desc(), active_at.desc(), col(MemoryRow.id).desc()).offset(offset).limit(limit)
    ).all()
    rows = {row.id: row for row in db.exec(select(MemoryRow).where(is_in(MemoryRow.id, ids)))}
    return [
        TierProgress(
            row.to_value(Memory),
            None if row.pin or tier is Tier.COLD else get_last_active_time(row) + DEMOTION_DELAY[tier],
        )
        for row in map(rows.__getitem__, ids)
    ]


def list_recent_moves(db: Snapshot, persona_id: int, limit: int) -> list[TierMoveRecord]:
    moves = select(TierMoveRow, MemoryRow.title, MemoryRow.text).join(MemoryRow)
    moves = moves.where(build_scope_filter(persona_id), MemoryRow.status != MemoryStatus.RETRACTED)
    return [
        TierMoveRecord(TierMove(row.memory_id, row.before, row.after, row.cause), title or text, row.time)
        for row, title, text in db.exec(moves.order_by(col(TierMoveRow.id).desc()).limit(limit))
    ]


def get_daily_counts(db: Snapshot, persona_id: int, today: date, days: int) -> list[DailyTierCounts]:
    """Return one entry per day since the first recorded count. A day without a count repeats the previous one."""
    is_visible = or_(TierCountRow.persona_id == persona_id, col(TierCountRow.persona_id).is_(None))
    rows = list(db.exec(select(TierCountRow).where(is_visible).order_by(col(TierCountRow.day).desc())))
    latest: dict[int | None, TierCountRow] = {}
    entries = []
    for day in (today - timedelta(days=offset) for offset in range(days - 1, 0, -1)):
        while rows and rows[-1].day <= day:
            row = rows.pop()
            latest[row.persona_id] = row
        if persona_id in latest:
            entries.append(DailyTierCounts(day, *(sum(getattr(row, tier) for row in latest.values()) for tier in Tier)))
    return [*entries, DailyTierCounts(today, *_count_by_tier(db, persona_id).values())]


def record_counts(tx: Transaction, scope: int | None, today: date) -> None:
    today_query = select(TierCountRow).where(TierCountRow.persona_id == scope, TierCountRow.day == today)
    row = tx.exec(today_query).first() or TierCountRow(persona_id=scope, day=today)
    query = select(MemoryRow.tier, func.count()).where(_LIVE, MemoryRow.persona_id == scope)
    counts = dict(tx.exec(query.group_by(MemoryRow.tier)).all())
    row.hot, row.warm, row.cold = (counts.get(tier, 0) for tier in Tier)
    tx.add(row)


def _count_by_tier(db: Snapshot, persona_id: int) -> dict[Tier, int]:
    query = select(MemoryRow.tier, func.count()).where(_LIVE, build_scope_filter(persona_id)).group_by(MemoryRow.tier)
    counts = dict(db.exec(query).all())
    return {tier: counts.get(tier, 0) for tier in Tier}
