"""A key-value store for state that persists between runs."""

from typing import Any

from sqlalchemy import bindparam
from sqlmodel import Session, col, select

from companion.store.tables.state import StateRow

_STATE_ROW = select(StateRow).where(
    StateRow.key == bindparam("key"), col(StateRow.persona_id).is_not_distinct_from(bindparam("persona"))
)


def get_state(db: Session, key: str, persona_id: int | None = None) -> Any:
    row = _find_row(db, key, persona_id)
    return row.value if row else None


def set_state(tx: Session, key: str, value: Any, persona_id: int | None = None) -> None:
    row = _find_row(tx, key, persona_id) or StateRow(key=key, persona_id=persona_id)
    row.value = value
    tx.add(row)


def _find_row(db: Session, key: str, persona_id: int | None) -> StateRow | None:
    return db.exec(_STATE_ROW, params={"key": key, "persona": persona_id}).first()
