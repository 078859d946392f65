"""Detects that a follow-up is redundant because the user has already reported the outcome."""

from collections.abc import Sequence
from datetime import UTC

from sqlmodel import col, or_

from companion.core.errors import ModelError
from companion.core.ports import Embedder
from companion.core.types.messages import Role
from companion.core.types.proactive import TriggerKind
from companion.memory.dates import find_period, is_past_tense
from companion.memory.text.similarity import get_term_set
from companion.proactive.core.triggers import ProactiveTrigger
from companion.proactive.engines.trigger_search import HIGH_IMPACT_DELAY
from companion.store import message_tree
from companion.store.tables.messages import MessageRow
from companion.store.transaction import Snapshot

MIN_SUBJECT_SIMILARITY = 0.4
MAX_MESSAGES = 200
_CANCELLATION_PHRASES = ("cancel", "postpone", "reschedule", "called off", "fell through", "not happening")
_GENERIC_TERMS = get_term_set("got get going go went bit kinda quite some day time think feel like good big new not no")


def list_candidate_updates(db: Snapshot, persona_id: int, trigger: ProactiveTrigger) -> list[str]:
    """Return user messages that may report on `trigger`. Before it is due, only past tense or cancellations count."""
    memory = trigger.memory
    if memory is None or trigger.kind in (TriggerKind.SILENCE, TriggerKind.PROMISE):
        return []
    is_high_impact = trigger.kind is TriggerKind.MOMENT
    start = trigger.due_at - HIGH_IMPACT_DELAY / 2 if is_high_impact else memory.starts_at or trigger.due_at
    query = (
        message_tree.select_active_branch(persona_id).where(MessageRow.role == Role.USER).order_by(col(MessageRow.time))
    )
    is_cancellation = or_(*map(col(MessageRow.text).icontains, _CANCELLATION_PHRASES))
    cancellations = query.where(MessageRow.time > memory.said_at, is_cancellation)
    return [row.redacted_text for row in db.exec(cancellations.limit(MAX_MESSAGES))] + [
        row.redacted_text
        for row in db.exec(query.where(MessageRow.time >= start).limit(MAX_MESSAGES))
        if row.time >= trigger.due_at or is_high_impact or is_past_tense(row.redacted_text)
    ]


def is_follow_up_redundant(trigger: ProactiveTrigger, updates: Sequence[str], embedder: Embedder) -> bool:
    if trigger.memory is None or not updates:
        return False
    subject = trigger.memory.text
    if date := find_period(subject, trigger.memory.said_at, UTC):
        subject = subject[: date.span[0]] + subject[date.span[1] :]
    if any((get_term_set(subject) & get_term_set(text)) - _GENERIC_TERMS for text in updates):
        return True
    try:
        vectors = embedder.embed_texts([subject, *updates])
    except ModelError:
        return False
    return bool((vectors[1:] @ vectors[0]).max() >= MIN_SUBJECT_SIMILARITY)
