"""A request as read from a message, and the conversation state that reading depends on."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta, tzinfo

from sqlmodel import col, select

from companion.core.types.messages import Role
from companion.core.types.requests import REMINDER_KINDS, RequestKind, RequestStatus
from companion.memory.nlp.classifier import StatementLabel
from companion.proactive.core.schedule_parser import Schedule
from companion.store import message_tree
from companion.store.tables.memories import MemoryRow
from companion.store.tables.messages import MessageRow
from companion.store.tables.proactive import DecisionRow, ReminderRow
from companion.store.tables.requests import RequestRow
from companion.store.transaction import Snapshot, is_in

FOLLOW_UP_WINDOW = timedelta(hours=12)
LOOKBACK_MESSAGES = 6


@dataclass(frozen=True, kw_only=True)
class Request:
    kind: RequestKind
    span: tuple[int, int]
    """The request's offsets in its message."""
    subject: str = ""
    """The text to store, or a description of the target. If empty, the target is what was last discussed."""
    schedules: list[Schedule] = field(default_factory=list)
    new_time: str = ""
    """For a move, the new time in English. "by" or "for" introduces a delay."""
    target_ids: tuple[int, ...] = ()
    """The target memories, if an earlier question determined them."""
    includes_all: bool = False
    is_tentative: bool = False
    """True if the words may not be a request. It is dropped without a target, and never deletes unasked."""
    is_imperative: bool = False
    """True for "remember to…", which is a request only if it is labelled as a standing instruction."""
    labels: frozenset[StatementLabel] = frozenset()
    """What the classifier makes of the text to store, using the embedder."""


@dataclass(frozen=True, kw_only=True)
class RequestContext:
    message: MessageRow
    zone: tzinfo
    previous_message: MessageRow | None
    """The user's previous message, if it is recent."""
    previous_reply: str
    previous_rows: list[RequestRow]
    """The results of `previous_message`."""
    offered_texts: dict[int, str]
    """The text of each candidate in `previous_rows`, by row id."""
    recent_reminder_ids: list[int]
    """The memory ids of the reminders that were last delivered, set or moved."""
    was_just_reminded: bool

    @property
    def now(self) -> datetime:
        return self.message.time

    def list_previous_rows(self, status: RequestStatus) -> list[RequestRow]:
        return [row for row in self.previous_rows if row.status is status]

    def get_text_to_store(self, request: Request) -> str:
        """Return the subject of `request`, or the previous message for "remember that"."""
        return request.subject or (self.previous_message.statement_text if self.previous_message else "")

    def get_previous_subject(self, row: RequestRow) -> str:
        return self.previous_message.text[row.subject_start : row.subject_end] if self.previous_message else ""


def load_request_context(db: Snapshot, message_id: int, zone: tzinfo) -> RequestContext | None:
    """Return None if the message `message_id` is gone, inactive or already read for requests."""
    message = db.get(MessageRow, message_id)
    if message is None or not message.active or message.request_spans is not None:
        return None
    query = message_tree.select_active_branch(message.persona_id).where(col(MessageRow.position) < message.position)
    earlier = db.exec(query.order_by(col(MessageRow.position).desc()).limit(LOOKBACK_MESSAGES)).all()
    recent = [row for row in earlier if message.time - row.time < FOLLOW_UP_WINDOW]
    previous = next((row for row in recent if row.role is Role.USER), None)
    previous_rows = list_request_rows(db, previous.id) if previous else []
    later_ids = [row.id for row in recent if previous is None or row.id > previous.id]
    delivered = select(ReminderRow.memory_id).join(DecisionRow, col(DecisionRow.memory_id) == ReminderRow.memory_id)
    delivered = delivered.where(is_in(DecisionRow.message_id, later_ids)).order_by(col(DecisionRow.id).desc())
    delivered_ids = list(db.exec(delivered.limit(1)))
    changed_ids = [
        row.memory_id
        for row in previous_rows
        if row.memory_id and row.kind in REMINDER_KINDS and row.status is RequestStatus.DONE
    ]
    return RequestContext(
        message=message,
        zone=zone,
        previous_message=previous,
        previous_reply=next((row.redacted_text for row in earlier[:1] if row.role is Role.PERSONA), ""),
        previous_rows=previous_rows,
        offered_texts={
            row.id: db.require_row(MemoryRow, row.memory_id).text
            for row in previous_rows
            if row.memory_id and row.status is RequestStatus.OFFERED
        },
        recent_reminder_ids=delivered_ids or changed_ids,
        was_just_reminded=bool(delivered_ids),
    )


def list_request_rows(db: Snapshot, message_id: int) -> list[RequestRow]:
    return list(db.exec(select(RequestRow).where(RequestRow.message_id == message_id).order_by(col(RequestRow.id))))
