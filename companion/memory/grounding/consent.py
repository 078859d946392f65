"""SQL filter for the memories that background jobs may send to a model."""

from sqlalchemy import ColumnElement, case
from sqlmodel import col, func, select

from companion.core.types.messages import SessionState
from companion.store.tables.memories import EvidenceRow, MemoryRow
from companion.store.tables.messages import MessageRow, SessionRow


def build_consent_filter() -> ColumnElement[bool]:
    """Exclude imported memories that cite only `HELD` sessions, which the user has not asked a model to read."""
    cites_only_held = (
        select(func.min(case((col(SessionRow.state) == SessionState.HELD, 1), else_=0)))
        .select_from(EvidenceRow)
        .join(MessageRow, col(MessageRow.id) == EvidenceRow.message_id)
        .join(SessionRow, col(SessionRow.id) == MessageRow.session_id)
        .where(EvidenceRow.memory_id == MemoryRow.id)
        .correlate(MemoryRow)
        .scalar_subquery()
    )
    return col(MemoryRow.import_id).is_(None) | (func.coalesce(cites_only_held, 0) == 0)
