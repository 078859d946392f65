"""Queries a persona's memories about itself and about the user."""

from sqlalchemy import func, or_
from sqlmodel import col, select

from companion.core.types.memories import Memory, MemoryKind, MemoryStatus, MemorySubject
from companion.core.types.personas import PersonaInsights
from companion.store.tables.memories import MemoryRow
from companion.store.transaction import Snapshot

MAX_MEMORIES = 12


def get_insights(db: Snapshot, persona_id: int) -> PersonaInsights:
    is_owned = col(MemoryRow.persona_id) == persona_id
    query = select(MemoryRow).filter_by(status=MemoryStatus.LIVE)
    self_query = query.where(is_owned).filter_by(subject=MemorySubject.PERSONA, kind=MemoryKind.THOUGHT)
    is_visible = or_(is_owned, col(MemoryRow.persona_id).is_(None))
    has_user_kind = col(MemoryRow.kind).in_([MemoryKind.FACT, MemoryKind.THOUGHT])
    user_query = query.filter_by(subject=MemorySubject.USER).where(is_visible, has_user_kind)
    by_recency = col(MemoryRow.said_at).desc(), col(MemoryRow.id).desc()
    by_importance = col(MemoryRow.pin).is_(None), col(MemoryRow.importance).desc(), *by_recency
    self_rows = db.exec(self_query.order_by(*by_recency).limit(MAX_MEMORIES)).all()
    user_rows = db.exec(user_query.order_by(*by_importance).limit(MAX_MEMORIES)).all()
    return PersonaInsights(
        about_persona=tuple(row.to_value(Memory) for row in self_rows),
        about_user=tuple(row.to_value(Memory) for row in user_rows),
        about_user_count=db.exec(select(func.count()).select_from(user_query.subquery())).one(),
    )
