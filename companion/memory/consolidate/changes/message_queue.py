"""Selects the user messages that await reconciliation, and splits them into statements."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import ColumnElement, TextClause, update
from sqlalchemy import text as sql_text
from sqlmodel import col, select

from companion.core.clock import EPOCH, FUTURE_TOLERANCE
from companion.core.sentences import find_sentence_spans
from companion.core.types.memories import MemoryStatus, ProfileSection
from companion.core.types.messages import Role, SessionState
from companion.core.types.requests import RequestKind, RequestStatus
from companion.memory.consolidate.session_queue import list_persona_ids
from companion.memory.nlp.statements import is_retraction
from companion.memory.reconcile.statement import Statement
from companion.memory.text.similarity import get_term_set
from companion.store.tables.memories import EvidenceRow, MemoryRow
from companion.store.tables.messages import MessageRow, SessionRow
from companion.store.tables.requests import RequestRow
from companion.store.transaction import Snapshot, Transaction, is_in

BATCH_SIZE = 16
RECENT_PERIOD = timedelta(days=1)
"""Older and imported messages are the backlog, which gets only a share of the daily cap."""
MAX_STATEMENT_LENGTH = 240
MAX_SENTENCE_LENGTH = 600
MAX_STATEMENTS_PER_MESSAGE = 12
"""A longer message is pasted text, not something that the user says of their life."""
CORE_SECTIONS = (ProfileSection.IDENTITY, ProfileSection.HOME, ProfileSection.WORK, ProfileSection.PEOPLE)

# Literal SQL, because SQLite only uses a partial index whose condition appears verbatim.
_IS_UNRECONCILED = sql_text("reconciled = 0 AND role = 'user'")


@dataclass(frozen=True)
class QueuedMessage:
    id: int
    persona_id: int
    statements: tuple[Statement, ...]


def load_next_batch(db: Snapshot, persona_id: int | None, idle_time: timedelta) -> list[QueuedMessage]:
    """Return the next batch of unreconciled messages, oldest first."""
    rows = list_due_messages(db, _IS_UNRECONCILED, persona_id, idle_time)
    return [
        QueuedMessage(row.id, row.persona_id, () if is_ignored(db, row) else tuple(_group_sentences(db, row)))
        for row in sorted(rows, key=lambda row: (row.chat_id is None, row.time if row.chat_id else EPOCH, row.id))
    ]


def list_due_messages(
    db: Snapshot, condition: TextClause, persona_id: int | None, idle_time: timedelta
) -> Sequence[MessageRow]:
    """Return the newest messages that meet `condition`: live ones, or else imported ones with consent.

    With an `idle_time`, return none if the user wrote within it, and return recent messages without older ones.
    """
    sessions = select(SessionRow.id).where(is_in(SessionRow.persona_id, list_persona_ids(db, persona_id)))
    sessions = sessions.where(SessionRow.state != SessionState.HELD)
    query = (
        select(MessageRow)
        .where(condition, col(MessageRow.session_id).in_(sessions), MessageRow.active)
        .order_by(col(MessageRow.chat_id).is_not(None), col(MessageRow.time).desc(), col(MessageRow.id).desc())
    )
    if is_user_active(db, idle_time):
        return []
    recent_rows = db.exec(query.where(_build_recent_filter(db)).limit(BATCH_SIZE)).all() if idle_time else ()
    return recent_rows or db.exec(query.limit(BATCH_SIZE)).all()


def find_recent_work(db: Snapshot) -> tuple[bool, bool]:
    """Return whether a live message within `RECENT_PERIOD` awaits reconciliation, and whether one awaits review."""
    query = select(MessageRow.reconciled, MessageRow.reviewed, MessageRow.detection_version).where(
        is_in(MessageRow.persona_id, list_persona_ids(db)), MessageRow.role == Role.USER, MessageRow.active
    )
    rows = db.exec(query.where(_build_recent_filter(db))).all()
    return any(not reconciled for reconciled, _, _ in rows), any(version and not done for _, done, version in rows)


def is_user_active(db: Snapshot, idle_time: timedelta) -> bool:
    """Return whether the user wrote to any persona within `idle_time`."""
    query = select(MessageRow.id).where(
        is_in(MessageRow.persona_id, list_persona_ids(db)),
        MessageRow.time > db.now - idle_time,
        MessageRow.time <= db.now,
        MessageRow.role == Role.USER,
    )
    return db.exec(query.limit(1)).first() is not None


def requeue_changes(tx: Transaction, persona_id: int) -> None:
    """Requeue the messages that may end a newly imported statement: announced changes and core facts."""
    core_message_ids = (
        select(EvidenceRow.message_id)
        .join(MemoryRow, col(MemoryRow.id) == EvidenceRow.memory_id)
        .where(MemoryRow.status == MemoryStatus.LIVE, is_in(MemoryRow.section, CORE_SECTIONS))
    )
    may_end_statement = col(MessageRow.announces_change) | col(MessageRow.id).in_(core_message_ids)
    is_requeued = (col(MessageRow.persona_id) == persona_id) & col(MessageRow.reconciled) & may_end_statement
    tx.exec(update(MessageRow).where(is_requeued).values(reconciled=False))


def find_statement_spans(text: str) -> list[tuple[int, int]]:
    """Return the spans of the sentences in `text`, excluding questions and overlong sentences."""
    return [
        (start, end)
        for start, end in find_sentence_spans(text)
        if end - start <= MAX_SENTENCE_LENGTH and not text.endswith(("?", "？", "؟"), start, end)
    ]


def is_ignored(db: Snapshot, row: MessageRow) -> bool:
    query = select(MessageRow.text).where(
        MessageRow.session_id == row.session_id, MessageRow.id > row.id, MessageRow.role == Role.USER, MessageRow.active
    )
    next_text = db.exec(query.order_by(col(MessageRow.id)).limit(1)).first()
    is_misdated_import = row.chat_id is not None and row.time > db.now + FUTURE_TOLERANCE
    return is_misdated_import or bool(next_text and is_retraction(next_text))


def _build_recent_filter(db: Snapshot) -> ColumnElement[bool]:
    return col(MessageRow.chat_id).is_(None) & (col(MessageRow.time) > db.now - RECENT_PERIOD)


def _group_sentences(db: Snapshot, row: MessageRow) -> Iterator[Statement]:
    """Join adjacent sentences, which explain each other and then need only one request."""
    # What the user asks to be remembered may end an earlier fact. Other requests state nothing.
    remembered = select(RequestRow.id).filter_by(
        message_id=row.id, kind=RequestKind.REMEMBER, status=RequestStatus.DONE
    )
    text = row.redacted_text if row.request_spans and db.exec(remembered).first() else row.statement_text
    groups: list[tuple[int, int]] = []
    for start, end in find_statement_spans(text):
        if groups and end - groups[-1][0] <= MAX_STATEMENT_LENGTH and not text[groups[-1][1] : start].strip():
            start = groups.pop()[0]
        groups.append((start, end))
    for start, end in groups[:MAX_STATEMENTS_PER_MESSAGE]:
        if get_term_set(text[start:end]):
            yield Statement(text=text[start:end], message_id=row.id)
