"""Value types for messages and sessions."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from companion.core.types.requests import RequestResult

MAX_MESSAGE_CHARACTERS = 200_000


class Role(StrEnum):
    USER = "user"
    PERSONA = "persona"
    OTHER = "other"


class DeliveryStatus(StrEnum):
    COMPLETE = "whole"
    STREAMING = "streaming"
    STOPPED = "stopped"
    FAILED = "failed"


class SessionState(StrEnum):
    OPEN = "open"
    HELD = "held"
    """Imported, and not queued until the user requests consolidation."""
    QUEUED = "waiting"
    DONE = "done"


@dataclass(frozen=True, kw_only=True)
class LinkedMemory:
    """A memory that cites a message as evidence."""

    memory_id: int
    text: str
    replaced: tuple["LinkedMemory", ...] = ()
    """The earlier memories that this one superseded."""


@dataclass(frozen=True, kw_only=True)
class Message:
    id: int
    role: Role
    text: str
    time: datetime
    speaker: str = ""
    """The participant's name in an imported file; empty in live chat."""
    chat_id: int | None = None
    """The id of the imported chat that contains the message."""
    in_history: bool = True
    delivery: DeliveryStatus = DeliveryStatus.COMPLETE
    remark: str = ""
    """A caption under the message: the failure reason, or the trigger of a proactive message."""
    version_ids: tuple[int, ...] = ()
    """The ids of all versions, including this one, oldest first. Empty if there is only one."""
    linked_memories: tuple[LinkedMemory, ...] = ()
    request_results: tuple[RequestResult, ...] = ()
    memories_used: int | None = None
    """The number of memories in the prompt, or None if the message has no trace."""


@dataclass(frozen=True, kw_only=True)
class ChatPreview:
    """The current persona and its latest messages (text and time only), displayed during startup."""

    name: str
    avatar: bytes | None
    messages: tuple[Message, ...]
