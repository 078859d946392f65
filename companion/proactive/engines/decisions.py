"""The decision log, which is also the persistent state of the gates."""

from datetime import datetime, timedelta, tzinfo

from sqlalchemy import func
from sqlmodel import col, delete, select

from companion.core.clock import FUTURE_TOLERANCE
from companion.core.types.memories import MemoryStatus
from companion.core.types.proactive import DecisionOutcome, ProactiveDecision, TriggerKind
from companion.proactive.core.gates import CHAT_COOLDOWN, GateContext
from companion.proactive.core.triggers import ProactiveTrigger
from companion.proactive.engines.trigger_search import list_last_user_messages
from companion.store.state import get_state
from companion.store.tables.memories import MemoryRow
from companion.store.tables.proactive import DecisionRow
from companion.store.transaction import Snapshot, Transaction

ENABLED_KEY = "speaks first"
PAUSED_UNTIL_KEY = "speaking first is paused until"
MAX_SKIPPED_DECISIONS = 500
FINAL_OUTCOMES = (DecisionOutcome.SENT, DecisionOutcome.ALREADY_DISCUSSED)
HANDLED_KEY_LIFETIME = timedelta(days=30)
RETRY_DELAY = timedelta(minutes=30)
_KEY_SEPARATOR = ";"


def record_decision(
    tx: Transaction,
    persona_id: int,
    outcome: DecisionOutcome,
    trigger: ProactiveTrigger | None,
    message_id: int | None = None,
) -> None:
    key = _KEY_SEPARATOR.join(sorted(trigger.keys)) if trigger else ""
    last = _get_last_decision(tx, persona_id)
    if last and (last.verdict, last.reason_key) == (outcome, key) and outcome is not DecisionOutcome.SENT:
        last.last_at, last.repeats = tx.now, last.repeats + 1
        return
    row = DecisionRow(
        persona_id=persona_id,
        verdict=outcome,
        motive=trigger.kind if trigger else None,
        reason_key=key,
        memory_id=trigger.memory.id if trigger and trigger.memory else None,
        message_id=message_id,
        first_at=tx.now,
        last_at=tx.now,
    )
    is_expired = col(DecisionRow.id) <= tx.insert(row).id - MAX_SKIPPED_DECISIONS
    tx.exec(delete(DecisionRow).where(is_expired, col(DecisionRow.verdict).not_in(FINAL_OUTCOMES)))


def load_handled_keys(db: Snapshot) -> set[str]:
    """Return the trigger keys handled by any persona, so that a shared plan gets only one follow-up."""
    query = select(DecisionRow.reason_key).where(col(DecisionRow.verdict).in_(FINAL_OUTCOMES))
    keys = db.exec(query.where(DecisionRow.last_at > db.now - HANDLED_KEY_LIFETIME))
    return {key for joined_keys in keys for key in joined_keys.split(_KEY_SEPARATOR)}


def has_recent_failure(db: Snapshot, persona_id: int) -> bool:
    last = _get_last_decision(db, persona_id)
    failures = DecisionOutcome.NO_MODEL, DecisionOutcome.REPLY_REJECTED
    return bool(last and last.verdict in failures and abs(db.now - last.last_at) < RETRY_DELAY)


def get_pause_end(db: Snapshot) -> datetime | None:
    iso_time = get_state(db, PAUSED_UNTIL_KEY)
    return pause_end if iso_time and (pause_end := datetime.fromisoformat(iso_time)) > db.now else None


def load_gate_context(db: Snapshot, persona_id: int, zone: tzinfo, is_busy: bool) -> GateContext:
    messages = list_last_user_messages(db, persona_id, 3)
    conditions = DecisionRow.verdict == DecisionOutcome.SENT, DecisionRow.motive != TriggerKind.REMINDER
    count_query = select(func.count()).select_from(DecisionRow).where(*conditions, DecisionRow.persona_id == persona_id)
    times_query = select(DecisionRow.last_at).where(
        *conditions, DecisionRow.last_at > db.now - timedelta(days=1), DecisionRow.last_at <= db.now + FUTURE_TOLERANCE
    )
    if messages:
        count_query = count_query.where(DecisionRow.last_at > messages[0].time)
    return GateContext(
        now=db.now,
        zone=zone,
        paused_until=get_pause_end(db),
        last_user_texts=[row.text for row in messages if messages[0].time - row.time < CHAT_COOLDOWN],
        last_user_time=messages[0].time if messages else None,
        unanswered_count=db.exec(count_query).one(),
        sent_times=db.exec(times_query).all(),
        is_busy=is_busy,
    )


def list_decisions(db: Snapshot, persona_id: int, limit: int) -> list[ProactiveDecision]:
    """Return up to `limit` decisions of `persona_id`, newest first."""
    is_live = (col(MemoryRow.id) == DecisionRow.memory_id) & (col(MemoryRow.status) == MemoryStatus.LIVE)
    query = select(DecisionRow, MemoryRow.text).outerjoin(MemoryRow, is_live)
    query = query.where(DecisionRow.persona_id == persona_id).order_by(col(DecisionRow.id).desc()).limit(limit)
    return [row.to_value(ProactiveDecision, about=text or "") for row, text in db.exec(query)]


def _get_last_decision(db: Snapshot, persona_id: int) -> DecisionRow | None:
    query = select(DecisionRow).where(DecisionRow.persona_id == persona_id)
    return db.exec(query.order_by(col(DecisionRow.id).desc()).limit(1)).first()
