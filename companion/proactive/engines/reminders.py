"""Stored reminders. Each is a promise memory whose `starts_at` is its next due time."""

from datetime import datetime, timedelta, tzinfo

from sqlalchemy import func
from sqlmodel import col, select
from sqlmodel.sql.expression import Select

from companion.core.types.memories import CommitmentOutcome, MemoryStatus
from companion.core.types.proactive import Reminder
from companion.memory.deletion.trash import retract_memory
from companion.proactive.core.recurrence import get_next_occurrence
from companion.proactive.core.reminder_parser import parse_reminder_request
from companion.proactive.core.schedule_parser import Schedule
from companion.store.tables.memories import MemoryRow
from companion.store.tables.messages import MessageRow
from companion.store.tables.proactive import ReminderRow
from companion.store.transaction import Snapshot, Transaction

REMINDER_DURATION = timedelta(minutes=1)
MAX_CLOCK_ADJUSTMENT = timedelta(minutes=30)
"""Setting the clock back by less than this repeats no reminder."""
_PERSONA_ID = func.coalesce(MessageRow.persona_id, MemoryRow.persona_id)
"""A reminder can outlive its message in an erasure or a salvage."""


def list_pending_reminders(db: Snapshot, persona_id: int) -> list[Reminder]:
    rows = db.exec(_build_pending_query().where(_PERSONA_ID.is_not_distinct_from(persona_id)))
    return [
        Reminder(memory.id, memory.text, memory.starts_at, reminder.recurrence)
        for reminder, memory, _ in rows
        if memory.starts_at
    ]


def list_due_reminders(db: Snapshot, now: datetime) -> list[tuple[ReminderRow, MemoryRow, int]]:
    """Return `(reminder, memory, persona_id)` for each reminder due at `now`."""
    return list(db.exec(_build_pending_query().where(col(MemoryRow.starts_at) <= now)))


def get_reminder_row(db: Snapshot, memory_id: int) -> ReminderRow | None:
    return db.exec(select(ReminderRow).where(ReminderRow.memory_id == memory_id)).first()


def get_schedule(db: Snapshot, memory: MemoryRow) -> Schedule | None:
    reminder = get_reminder_row(db, memory.id)
    return Schedule(memory.starts_at, reminder.recurrence) if reminder and memory.starts_at else None


def set_schedule(tx: Transaction, memory: MemoryRow, schedule: Schedule, zone: tzinfo) -> None:
    """Reschedule the reminder `memory`. A due time that has passed counts as delivered."""
    if reminder := get_reminder_row(tx, memory.id):
        reminder.recurrence = schedule.recurrence
        _set_due_time(memory, schedule.due_at)
        if schedule.due_at <= tx.now:
            mark_delivered(reminder, memory, tx.now, zone)
        else:
            reminder.raised_for = reminder.delivered_at = None


def cancel_reminder(tx: Transaction, memory_id: int) -> None:
    """Move the reminder to the trash. Unlike `trash_memories`, this hides nothing else that mentions its subject."""
    memory = tx.require_row(MemoryRow, memory_id)
    if memory.status is not MemoryStatus.RETRACTED:
        retract_memory(tx, memory)


def mark_delivered(reminder: ReminderRow, memory: MemoryRow, now: datetime, zone: tzinfo) -> None:
    """Finish `reminder`, or advance it to its first occurrence after `now`, skipping any that were missed."""
    reminder.raised_for, reminder.delivered_at = memory.starts_at, now
    if next_due := reminder.recurrence and get_next_occurrence(reminder.recurrence, now, zone):
        _set_due_time(memory, next_due)
    else:
        memory.outcome = CommitmentOutcome.DONE


def list_early_deliveries(db: Snapshot) -> list[tuple[ReminderRow, MemoryRow]]:
    """Return the reminders that were requested before `db.now`, and last delivered after it."""
    query = select(ReminderRow, MemoryRow).join(MemoryRow, col(MemoryRow.id) == ReminderRow.memory_id)
    is_early = col(ReminderRow.delivered_at) > db.now + MAX_CLOCK_ADJUSTMENT
    return list(db.exec(query.where(is_early, col(MemoryRow.said_at) <= db.now + MAX_CLOCK_ADJUSTMENT)))


def rearm_early_deliveries(tx: Transaction, zone: tzinfo) -> None:
    """Revert `mark_delivered` for the deliveries made while the clock was ahead."""
    for reminder, memory in list_early_deliveries(tx):
        due_at, reminder.delivered_at = reminder.raised_for, None
        is_ticked_off = memory.outcome is CommitmentOutcome.DONE and memory.starts_at != due_at
        is_moved = reminder.recurrence is None and memory.starts_at != due_at
        if due_at and not (is_ticked_off or is_moved):
            next_due = get_next_occurrence(reminder.recurrence, tx.now, zone) if reminder.recurrence else None
            _set_due_time(memory, min(due_at, next_due or due_at))
            reminder.raised_for = None


def get_reminder_subject(memory: MemoryRow, zone: tzinfo) -> str:
    """Return what `memory` reminds of. Release 0.1.0 stored the whole request as its text."""
    request = parse_reminder_request(memory.text, memory.said_at, zone)
    return (request and request.subject) or memory.text


def _set_due_time(memory: MemoryRow, due_at: datetime) -> None:
    memory.starts_at, memory.ends_at, memory.outcome = due_at, due_at + REMINDER_DURATION, CommitmentOutcome.OPEN


def _build_pending_query() -> Select[ReminderRow, MemoryRow, int]:
    """Select undelivered reminders, including those whose promise expired while the app was closed."""
    return (
        select(ReminderRow, MemoryRow, _PERSONA_ID)
        .join(MemoryRow, col(MemoryRow.id) == ReminderRow.memory_id)
        .outerjoin(MessageRow, col(MessageRow.id) == ReminderRow.message_id)
        .where(MemoryRow.status == MemoryStatus.LIVE, col(MemoryRow.outcome).is_distinct_from(CommitmentOutcome.DONE))
        .where(col(ReminderRow.raised_for).is_distinct_from(MemoryRow.starts_at))
        .order_by(col(MemoryRow.starts_at))
    )
