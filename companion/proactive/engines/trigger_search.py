"""Derives triggers from memories and inactivity. Triggers are not stored, so none outlives its memory."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from sqlalchemy import func
from sqlmodel import col, or_, select

from companion.core.types.memories import CommitmentOutcome, Memory, MemoryKind, MemoryStatus, MemorySubject
from companion.core.types.messages import Role
from companion.core.types.proactive import TriggerKind
from companion.memory.nlp.labelling import is_about_health
from companion.memory.policy import build_scope_filter
from companion.memory.writing.admission import SAFETY_IMPORTANCE
from companion.proactive.core.triggers import TRIGGER_LIFETIME, ProactiveTrigger
from companion.store import message_tree
from companion.store.tables.memories import EvidenceRow, MemoryRow
from companion.store.tables.messages import MessageRow
from companion.store.tables.proactive import ReminderRow
from companion.store.transaction import Snapshot

HIGH_IMPACT = 8
HIGH_IMPACT_DELAY = timedelta(hours=18)
DEFAULT_PLAN_DURATION = timedelta(hours=2)
"""The assumed duration of a plan that has a start time but no end time."""
INACTIVITY_THRESHOLDS = (timedelta(hours=48), timedelta(days=9))
MAX_CANDIDATES = 200


def list_last_user_messages(db: Snapshot, persona_id: int, limit: int) -> Sequence[MessageRow]:
    """Return the last `limit` user messages, newest first."""
    query = message_tree.select_active_branch(persona_id).where(MessageRow.role == Role.USER)
    return db.exec(query.order_by(col(MessageRow.position).desc()).limit(limit)).all()


def find_triggers(db: Snapshot, persona_id: int) -> list[ProactiveTrigger]:
    return [*_find_memory_triggers(db, persona_id), *_find_inactivity_triggers(db, persona_id)]


def _find_memory_triggers(db: Snapshot, persona_id: int) -> Iterator[ProactiveTrigger]:
    since = db.now - TRIGGER_LIFETIME - HIGH_IMPACT_DELAY
    is_due = func.coalesce(MemoryRow.ends_at, MemoryRow.starts_at).between(since, db.now)
    is_high_impact = (func.abs(MemoryRow.impact) >= HIGH_IMPACT) & (col(MemoryRow.said_at) >= since)
    candidates = select(MemoryRow).where(
        build_scope_filter(persona_id), MemoryRow.status == MemoryStatus.LIVE, or_(is_due, is_high_impact)
    )
    candidates = candidates.where(MemoryRow.subject != MemorySubject.STORY).order_by(col(MemoryRow.importance).desc())
    for row in db.exec(candidates.limit(MAX_CANDIDATES)).all():
        evidence = db.exec(
            select(MessageRow.id, MessageRow.time, ReminderRow.id)
            .join(EvidenceRow, col(EvidenceRow.message_id) == MessageRow.id)
            .outerjoin(ReminderRow, col(ReminderRow.message_id) == MessageRow.id)
            .where(EvidenceRow.memory_id == row.id)
        ).all()
        if row.kind is not MemoryKind.EVENT and any(reminder for _, _, reminder in evidence):
            continue
        first_said_at = min((time for _, time, _ in evidence), default=row.said_at)
        if result := _classify_trigger(row, first_said_at):
            kind, due_at = result
            day = f"{row.starts_at or first_said_at:%F}"
            keys = {f"memory {row.id} {day}", *(f"message {message_id} {day}" for message_id, _, _ in evidence)}
            yield ProactiveTrigger(kind, frozenset(keys), due_at, row.to_value(Memory))


def _classify_trigger(row: MemoryRow, first_said_at: datetime) -> tuple[TriggerKind, datetime] | None:
    if row.starts_at:
        end_time = max(row.ends_at or row.starts_at, row.starts_at + DEFAULT_PLAN_DURATION)
        if row.kind is MemoryKind.PROMISE and row.outcome is CommitmentOutcome.OPEN:
            return TriggerKind.PROMISE, row.ends_at or row.starts_at
        if row.kind is MemoryKind.EXPECTATION and row.outcome is CommitmentOutcome.OPEN:
            return TriggerKind.EXPECTATION, end_time
        if row.kind is MemoryKind.EVENT and first_said_at < row.starts_at:
            return TriggerKind.PLAN, end_time
    if abs(row.impact) >= HIGH_IMPACT and row.kind in (MemoryKind.FACT, MemoryKind.EVENT, MemoryKind.NOTE):
        return TriggerKind.MOMENT, first_said_at + HIGH_IMPACT_DELAY
    return None


def _find_inactivity_triggers(db: Snapshot, persona_id: int) -> Iterator[ProactiveTrigger]:
    for message in list_last_user_messages(db, persona_id, 1):
        for index, threshold in enumerate(INACTIVITY_THRESHOLDS):
            if timedelta(0) <= db.now - message.time - threshold < TRIGGER_LIFETIME:
                memory = _select_casual_memory(db, persona_id, index)
                yield ProactiveTrigger(
                    TriggerKind.SILENCE, frozenset([f"silence {message.id} {index}"]), message.time + threshold, memory
                )


def _select_casual_memory(db: Snapshot, persona_id: int, offset: int) -> Memory | None:
    """Return a recent fact for a casual question. Excludes health, negative impact, and plans (which have triggers)."""
    query = select(MemoryRow).where(
        MemoryRow.persona_id == persona_id,
        MemoryRow.status == MemoryStatus.LIVE,
        MemoryRow.kind == MemoryKind.FACT,
        MemoryRow.subject != MemorySubject.PERSONA,
        col(MemoryRow.impact) >= 0,
        col(MemoryRow.importance) < SAFETY_IMPORTANCE,
        ~col(MemoryRow.safety),
    )
    recent_rows = db.exec(query.order_by(col(MemoryRow.said_at).desc()).limit(20))
    rows = [row for row in recent_rows if not is_about_health(row.text)]
    return rows[offset].to_value(Memory) if offset < len(rows) else None
