"""`Statement`: a stored memory or a part of a user message, as the unit that reconciliation compares."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Statement:
    text: str
    memory_id: int | None = None
    message_id: int | None = None
    """Set if `text` is an exact substring of that message."""
    is_safety: bool = False
