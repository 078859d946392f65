from datetime import date

from sqlalchemy import UniqueConstraint

from companion.core.events import ChangeTopic
from companion.store.tables.base import BaseRow, build_table_args


class UsageRow(BaseRow, table=True):
    """Model token usage for one purpose on one local calendar day."""

    __tablename__ = "usage"
    __table_args__ = build_table_args(UniqueConstraint("day", "purpose", "background"))
    change_topic = ChangeTopic.USAGE, "id"

    day: date
    purpose: str
    background: bool
    requests: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    reply_tokens: int = 0
    cost: float | None = None
    """Computed with the prices configured at request time. None if no price was set."""
