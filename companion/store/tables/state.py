from typing import Any

from sqlmodel import Field

from companion.store.tables.base import BaseRow, declare_foreign_key, declare_json


class StateRow(BaseRow, table=True):
    """A key-value pair that persists between runs, such as a draft or the current persona id."""

    __tablename__ = "state"

    persona_id: int | None = declare_foreign_key("persona", default=None)
    key: str = Field(index=True)
    value: Any = declare_json()
