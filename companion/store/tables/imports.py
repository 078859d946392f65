from datetime import datetime
from typing import Any

from sqlalchemy import Index, text
from sqlmodel import Field

from companion.core.events import ChangeTopic
from companion.store.tables.base import BaseRow, build_table_args, declare_datetime, declare_foreign_key, declare_json


class ImportRow(BaseRow, table=True):
    __tablename__ = "import_run"
    change_topic = ChangeTopic.IMPORT, "id"

    persona_id: int | None = declare_foreign_key("persona", "SET NULL")
    """The target persona. The row survives its deletion, because the import may have added chats to others."""
    name: str
    request: dict[str, Any] | None = declare_json(default=None)
    """The file paths and options, stored until the import finishes so that it can be resumed."""
    made_personas: list[int] = declare_json(default_factory=list)
    made_lore: list[int] = declare_json(default_factory=list)
    started_at: datetime = declare_datetime()
    finished_at: datetime | None = declare_datetime(default=None)


class ChatRow(BaseRow, table=True):
    """An imported conversation."""

    __tablename__ = "chat"
    __table_args__ = build_table_args(Index(None, "persona_id", "key"))
    change_topic = ChangeTopic.IMPORT, "id"

    persona_id: int = declare_foreign_key("persona", index=False)
    title: str
    service: str = ""
    key: str | None = None
    """The chat's id in the export format, if any, used to match a later export."""


class FingerprintRow(BaseRow, table=True):
    """The hash of an imported message. It survives deletion of the message, to prevent re-import."""

    __tablename__ = "fingerprint"
    __table_args__ = build_table_args(Index(None, "message_id", sqlite_where=text("message_id IS NOT NULL")))

    chat_id: int = declare_foreign_key("chat")
    import_id: int = declare_foreign_key("import_run")
    value: int = Field(index=True)
    message_id: int | None = None
    """Set if the chat can have branches, which store a shared message once. Not a foreign key: it may be deleted."""
