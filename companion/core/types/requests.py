"""Value types for requests made in chat, such as "forget that…" and "remind me…"."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from companion.core.types.proactive import Recurrence


class RequestKind(StrEnum):
    REMEMBER = "remember"
    FORGET = "forget"
    CORRECT = "correct"
    REMIND = "remind"
    MOVE = "move"
    """Reschedules or snoozes a reminder."""
    CANCEL = "cancel"


REMINDER_KINDS = (RequestKind.REMIND, RequestKind.MOVE, RequestKind.CANCEL)
CREATING_KINDS = (RequestKind.REMEMBER, RequestKind.CORRECT, RequestKind.REMIND)
"""Kinds that create a memory, which exists only while the request's message is on the active branch."""


class RequestStatus(StrEnum):
    DONE = "done"
    UNDONE = "undone"
    SUSPENDED = "suspended"
    """Reverted while the request's message is on an inactive branch."""
    REDUNDANT = "redundant"
    """The memory or reminder already existed."""
    NEEDS_TIME = "needs time"
    OFFERED = "offered"
    """The target was unclear. The result is one candidate, which the user may choose."""
    NOT_FOUND = "not found"
    UNREAD = "unread"
    """The message resembles a request, but no capable model was available to read it."""
    OFF_RECORD = "off record"
    FALSE_CLAIM = "false claim"
    """Belongs to a reply that claims a reminder although none was set."""


@dataclass(frozen=True, kw_only=True)
class RequestResult:
    id: int
    kind: RequestKind
    status: RequestStatus
    memory_id: int | None = None
    text: str = ""
    """The current text of the memory or reminder."""
    replaced_text: str = ""
    due_at: datetime | None = None
    recurrence: Recurrence | None = None


@dataclass(frozen=True)
class RequestsHandled:
    persona_id: int
    results: tuple[RequestResult, ...]
