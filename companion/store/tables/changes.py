from enum import StrEnum

from companion.core.events import ChangeTopic
from companion.store.tables.base import BaseRow, declare_enum, declare_foreign_key


class ChangeState(StrEnum):
    APPLIED = "applied"
    UNSURE = "unsure"
    """Both memories stay live, and the later one is in the review queue."""
    DECLINED = "declined"
    """The user kept both memories, so the pair is never proposed again."""


class MemoryChangeRow(BaseRow, table=True):
    """A judgement that the memory `later_id` ends the memory `earlier_id`."""

    __tablename__ = "memory_change"
    change_topic = ChangeTopic.MEMORY, "later_id"

    earlier_id: int = declare_foreign_key("memory")
    later_id: int = declare_foreign_key("memory")
    state: ChangeState = declare_enum(ChangeState)
