from datetime import datetime

from sqlmodel import Field

from companion.core.events import ChangeTopic
from companion.core.types.proactive import Recurrence
from companion.core.types.requests import RequestKind, RequestStatus
from companion.store.tables.base import BaseRow, declare_datetime, declare_enum, declare_foreign_key
from companion.store.tables.proactive import RecurrenceJson


class RequestRow(BaseRow, table=True):
    """The result of a chat request for one memory, with the state that undo needs. It holds no text."""

    __tablename__ = "request"
    change_topic = ChangeTopic.MESSAGE, "message_id"

    message_id: int | None = declare_foreign_key("message", "SET NULL")
    """None only between the message's deletion and the hook that handles it."""
    kind: RequestKind = declare_enum(RequestKind)
    status: RequestStatus = declare_enum(RequestStatus)
    memory_id: int | None = declare_foreign_key("memory", default=None)
    """The memory that was created, or else the target."""
    replaced_id: int | None = declare_foreign_key("memory", "SET NULL", default=None)
    subject_start: int = 0
    subject_end: int = 0
    """With `subject_start`, the offsets in the message of the words that a later answer completes."""
    due_at: datetime | None = declare_datetime(default=None)
    recurrence: Recurrence | None = Field(default=None, sa_type=RecurrenceJson)
    previous_due_at: datetime | None = declare_datetime(default=None)
    previous_recurrence: Recurrence | None = Field(default=None, sa_type=RecurrenceJson)
