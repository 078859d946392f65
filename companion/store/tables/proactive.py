from datetime import datetime

from pydantic import TypeAdapter
from sqlalchemy import Dialect, String, TypeDecorator
from sqlmodel import Field

from companion.core.events import ChangeTopic
from companion.core.types.proactive import DecisionOutcome, Recurrence, TriggerKind
from companion.store.tables.base import BaseRow, declare_datetime, declare_enum, declare_foreign_key

_RECURRENCE_ADAPTER = TypeAdapter(Recurrence)


class RecurrenceJson(TypeDecorator[Recurrence]):
    impl = String
    cache_ok = True

    def process_bind_param(self, value: Recurrence | None, dialect: Dialect) -> str | None:
        return None if value is None else _RECURRENCE_ADAPTER.dump_json(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Recurrence | None:
        return None if value is None else _RECURRENCE_ADAPTER.validate_json(value)


class ReminderRow(BaseRow, table=True):
    """Marks a promise memory as a reminder that the user requested."""

    __tablename__ = "reminder"
    change_topic = ChangeTopic.PROACTIVE, "id"

    memory_id: int = declare_foreign_key("memory")
    message_id: int | None = declare_foreign_key("message", "SET NULL")
    """The message that requested the reminder."""
    raised_for: datetime | None = declare_datetime(default=None)
    """The due time for which the reminder was sent. Changing the due time re-arms it."""
    recurrence: Recurrence | None = Field(default=None, sa_type=RecurrenceJson)
    delivered_at: datetime | None = declare_datetime(default=None)
    """The wall time of the last delivery. If it is in the future, the clock was ahead and the delivery was early."""


class DecisionRow(BaseRow, table=True):
    """A logged proactive decision, with its outcome (`verdict`) and trigger kind (`motive`). It holds no text."""

    __tablename__ = "decision"
    change_topic = ChangeTopic.PROACTIVE, "id"

    persona_id: int = declare_foreign_key("persona")
    verdict: DecisionOutcome = declare_enum(DecisionOutcome, index=True)
    motive: TriggerKind | None = declare_enum(TriggerKind, default=None)
    reason_key: str = ""
    memory_id: int | None = declare_foreign_key("memory", "SET NULL", default=None)
    message_id: int | None = declare_foreign_key("message", "SET NULL", default=None)
    """The message that was sent, if any."""
    first_at: datetime = declare_datetime()
    last_at: datetime = declare_datetime()
    repeats: int = 1
