"""The consolidation queue: closes idle sessions, selects the next due session and schedules retries."""

from collections.abc import Collection
from datetime import timedelta

from sqlalchemy import ColumnElement, func, or_, update
from sqlmodel import col, select

from companion.core.clock import FUTURE_TOLERANCE
from companion.core.errors import ModelError
from companion.core.types.consolidation import QueuedSession
from companion.core.types.messages import DeliveryStatus, SessionState
from companion.memory.consolidate.retry import MAX_BAD_RESPONSE_DELAY, RetryState, is_outage
from companion.store.tables.messages import MessageRow, SessionRow
from companion.store.tables.personas import PersonaRow
from companion.store.transaction import Snapshot, Transaction, is_in

_QUEUE_ORDER = (col(SessionRow.chat_id).is_not(None), col(SessionRow.last_at).desc(), col(SessionRow.id).desc())


def list_persona_ids(db: Snapshot, only_id: int | None = None) -> list[int]:
    """Return the ids of the personas that are not deleted, limited to `only_id` if it is given."""
    persona_ids = db.exec(select(PersonaRow.id).where(col(PersonaRow.deleted_at).is_(None)))
    return [persona_id for persona_id in persona_ids if only_id in (None, persona_id)]


def list_idle_session_ids(db: Snapshot, idle_timeout: timedelta, persona_id: int | None = None) -> list[int]:
    streaming_ids = select(MessageRow.session_id).where(MessageRow.delivery == DeliveryStatus.STREAMING)
    query = select(SessionRow.id).where(
        SessionRow.state == SessionState.OPEN,
        or_(col(SessionRow.last_at) <= db.now - idle_timeout, col(SessionRow.last_at) > db.now + FUTURE_TOLERANCE),
        col(SessionRow.id).not_in(streaming_ids),
    )
    return list(db.exec(query.where(SessionRow.persona_id == persona_id) if persona_id else query))


def close_idle_sessions(tx: Transaction, idle_timeout: timedelta, persona_id: int | None = None) -> None:
    is_idle = is_in(SessionRow.id, list_idle_session_ids(tx, idle_timeout, persona_id))
    tx.exec(update(SessionRow).where(is_idle).values(state=SessionState.QUEUED))


def enqueue_imported_sessions(tx: Transaction, persona_id: int, chat_ids: Collection[int] | None) -> int:
    statement = update(SessionRow).where(
        col(SessionRow.state) == SessionState.HELD, col(SessionRow.persona_id) == persona_id
    )
    if chat_ids is not None:
        statement = statement.where(is_in(SessionRow.chat_id, chat_ids))
    return tx.exec(statement.values(state=SessionState.QUEUED)).rowcount


def dequeue_imported_sessions(tx: Transaction, persona_id: int) -> int:
    statement = update(SessionRow).where(_build_waiting_filter(tx, persona_id), col(SessionRow.chat_id).is_not(None))
    return tx.exec(statement.values(state=SessionState.HELD)).rowcount


def get_next_due_session(db: Snapshot, persona_id: int | None, attempted_ids: Collection[int]) -> QueuedSession | None:
    """Return the next due session not in `attempted_ids`: live ones oldest first, then imported ones newest first."""
    retry_at = col(SessionRow.retry_at)
    due_query = select(SessionRow).where(
        _build_waiting_filter(db, persona_id),
        or_(retry_at.is_(None), retry_at <= db.now, retry_at > db.now + MAX_BAD_RESPONSE_DELAY),
        ~is_in(SessionRow.id, attempted_ids),
    )
    live_query = due_query.where(col(SessionRow.chat_id).is_(None)).order_by(col(SessionRow.id))
    row = db.exec(live_query.limit(1)).first() or db.exec(due_query.order_by(*_QUEUE_ORDER).limit(1)).first()
    return row.to_value(QueuedSession) if row else None


def list_waiting_sessions(db: Snapshot, persona_id: int | None, limit: int) -> list[QueuedSession]:
    rows = db.exec(select(SessionRow).where(_build_waiting_filter(db, persona_id)).order_by(*_QUEUE_ORDER).limit(limit))
    return [row.to_value(QueuedSession) for row in rows]


def count_waiting_sessions(db: Snapshot, persona_id: int | None) -> int:
    return db.exec(select(func.count()).where(_build_waiting_filter(db, persona_id))).one()


def schedule_session_retry(tx: Transaction, session: SessionRow, error: ModelError) -> None:
    """Delay `session` after `error`. An outage delays the whole queue, so that only one session probes the server."""
    retry = RetryState(failures=session.attempts)
    retry.record_failure(error, tx.now)
    session.attempts = retry.failures
    row_filter = _build_waiting_filter(tx, None) if is_outage(error) else col(SessionRow.id) == session.id
    tx.exec(update(SessionRow).where(row_filter).values(retry_at=retry.retry_at, waiting_because=str(error)))


def clear_retry_delay(tx: Transaction, persona_id: int | None = None, session_id: int | None = None) -> None:
    statement = update(SessionRow).where(_build_waiting_filter(tx, persona_id), col(SessionRow.retry_at).is_not(None))
    tx.exec((statement.where(col(SessionRow.id) == session_id) if session_id else statement).values(retry_at=None))


def _build_waiting_filter(db: Snapshot, persona_id: int | None) -> ColumnElement[bool]:
    persona_ids = list_persona_ids(db, persona_id)
    return (col(SessionRow.state) == SessionState.QUEUED) & is_in(SessionRow.persona_id, persona_ids)
