from datetime import datetime
from typing import Any

from sqlalchemy import Index

from companion.core.events import ChangeTopic
from companion.store.tables.base import BaseRow, build_table_args, declare_datetime, declare_foreign_key, declare_json


class TraceRow(BaseRow, table=True):
    """Diagnostics for one reply or one background job."""

    __tablename__ = "trace"
    __table_args__ = build_table_args(Index(None, "persona_id", "kind"))
    change_topic = ChangeTopic.TRACE, "id"

    persona_id: int = declare_foreign_key("persona", index=False)
    kind: str
    message_id: int | None = declare_foreign_key("message", default=None)
    session_id: int | None = declare_foreign_key("session", default=None)
    time: datetime = declare_datetime()
    figures: dict[str, Any] = declare_json()
    """Ids, counts and timings. Never message or memory text."""
    words: dict[str, Any] | None = declare_json(default=None)
    """All quoted text. Erasure and the retention period set it to None, which readers must handle."""
