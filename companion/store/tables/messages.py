from datetime import datetime

from sqlalchemy import Index, text
from sqlmodel import Field

from companion.core.events import ChangeTopic
from companion.core.types.messages import DeliveryStatus, Role, SessionState
from companion.store.tables.base import (
    BaseRow,
    build_table_args,
    declare_datetime,
    declare_enum,
    declare_foreign_key,
    declare_json,
)


class SessionRow(BaseRow, table=True):
    __tablename__ = "session"
    __table_args__ = build_table_args(Index(None, "state", "last_at"))
    change_topic = ChangeTopic.SESSION, "id"

    persona_id: int = declare_foreign_key("persona")
    chat_id: int | None = declare_foreign_key("chat", default=None)
    state: SessionState = declare_enum(SessionState, default=SessionState.OPEN)
    started_at: datetime = declare_datetime()
    last_at: datetime = declare_datetime()
    messages: int = 0
    tokens: int = 0
    consolidated_through: int = 0
    """The id of the last message that consolidation has committed."""
    attempts: int = 0
    retry_at: datetime | None = declare_datetime(default=None)
    waiting_because: str = ""


class MessageRow(BaseRow, table=True):
    __tablename__ = "message"
    __table_args__ = build_table_args(
        Index(None, "persona_id", "position"),
        Index(None, "persona_id", "time"),
        Index(None, "noticed", sqlite_where=text("noticed = 0")),
        Index("ix_message_unreconciled", "session_id", sqlite_where=text("reconciled = 0 AND role = 'user'")),
        Index(None, "detection_version", sqlite_where=text("detection_version IS NOT NULL")),
        Index(
            "ix_message_unreviewed", "session_id", sqlite_where=text("reviewed = 0 AND detection_version IS NOT NULL")
        ),
        Index(None, "delivery", sqlite_where=text("delivery = 'streaming'")),
    )
    change_topic = ChangeTopic.MESSAGE, "id"

    persona_id: int = declare_foreign_key("persona", index=False)
    session_id: int = declare_foreign_key("session")
    chat_id: int | None = declare_foreign_key("chat", default=None)
    """The id of the imported chat, whose messages are ordered by id."""
    import_id: int | None = declare_foreign_key("import_run", default=None)
    imported_id: str | None = None
    """The message's id in the imported file."""
    position: int | None = None
    """The index in the persona's live history; None for an imported message outside it."""
    parent_id: int | None = declare_foreign_key("message", "SET NULL", default=None)
    """The preceding message in the live history. Messages with the same parent are versions of each other."""
    active: bool = True
    """True if the message is on the active branch."""
    role: Role = declare_enum(Role)
    speaker: str = ""
    text: str
    time: datetime = declare_datetime()
    delivery: DeliveryStatus = declare_enum(DeliveryStatus, default=DeliveryStatus.COMPLETE)
    remark: str = ""
    hidden: list[list[int]] | None = declare_json(default=None)
    """Redacted spans as [start, end, trashed memory id], excluded from recall and prompts."""
    noticed: bool = False
    """True if detection has processed the message or does not apply to it."""
    detection_version: int | None = None
    """The version of detection that processed this user message. None if it was skipped, which also skips review."""
    reviewed: bool = Field(default=False, sa_column_kwargs={"server_default": "0"})
    """True if a model has reviewed the statements in this user message."""
    request_spans: list[list[int]] | None = declare_json(default=None)
    """The [start, end] of each request, such as "forget that…". None until a request is found or ruled out."""
    reconciled: bool = Field(default=False, sa_column_kwargs={"server_default": "0"})
    """True if a model has compared this user message with earlier statements."""
    announces_change: bool = Field(default=False, sa_column_kwargs={"server_default": "0"})
    """True if reconciliation found news of a lasting change in this message."""

    @property
    def redacted_text(self) -> str:
        return apply_redactions(self.text, self.hidden)

    @property
    def statement_text(self) -> str:
        """`redacted_text` without requests, which are never evidence for an automatic memory."""
        return remove_requests(self.text, self.hidden, self.request_spans)


def remove_requests(text: str, redacted_spans: list[list[int]] | None, request_spans: list[list[int]] | None) -> str:
    return apply_redactions(text, [*(redacted_spans or ()), *([start, end, 0] for start, end in request_spans or ())])


def apply_redactions(text: str, redacted_spans: list[list[int]] | None) -> str:
    """Return `text` without `redacted_spans`, for use in recall, prompts and consolidation."""
    if not redacted_spans:
        return text
    parts, offset = [], 0
    for start, end, _ in sorted(redacted_spans):
        parts.append(text[offset:start])
        offset = max(offset, end)
    return " ".join(part.strip() for part in (*parts, text[offset:]) if any(map(str.isalnum, part)))
