"""The request and result types of recall."""

from dataclasses import dataclass
from datetime import datetime

from companion.core.types.memories import Memory
from companion.core.types.messages import Role


@dataclass(frozen=True, kw_only=True)
class RecallRequest:
    persona_id: int
    text: str
    previous_turns: tuple[str, ...] = ()
    """The preceding turns, oldest first, used to resolve a follow-up question."""
    excluded_message_ids: frozenset[int] = frozenset()
    """Messages that are already in the prompt."""
    limit: int = 10


@dataclass(frozen=True, kw_only=True)
class RecallHit:
    """A recalled message, memory or source passage."""

    kind: str
    """"message", "document" or the memory's kind."""
    text: str
    time: datetime
    score: float
    reason: str
    """A user-facing explanation of why it was recalled."""
    role: Role | None = None
    speaker: str = ""
    memory_id: int | None = None
    source_id: int | None = None
    message_ids: tuple[int, ...] = ()
    """The message's own id, or the ids of the messages that the memory cites."""
    imported_ids: tuple[str, ...] = ()
    """The ids of those messages in their imported file."""
    newer: tuple[Memory, ...] = ()
    """Memories that supersede or correct part of `text`."""
