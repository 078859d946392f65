"""The events that a turn publishes, and its stored trace."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from companion.core.ports import PromptMessage
from companion.core.types.memories import Memory
from companion.core.types.messages import Role


@dataclass(frozen=True)
class TurnStarted:
    persona_id: int


@dataclass(frozen=True)
class ReplyUpdated:
    persona_id: int
    message_id: int
    text: str
    """The full reply text received so far."""


@dataclass(frozen=True)
class TurnEnded:
    persona_id: int
    message_id: int | None
    """None if the turn ended before a reply was created."""
    failure: str = ""


@dataclass(frozen=True, kw_only=True)
class ContextItem:
    """A memory, past message or passage that was included in the prompt, with its current text."""

    text: str
    reason: str
    time: datetime
    role: Role | None = None
    memory: Memory | None = None
    message_id: int | None = None
    """The message's own id, or the id of the latest message that the memory cites."""


@dataclass(frozen=True, kw_only=True)
class TurnTrace:
    message_id: int
    time: datetime
    context_items: tuple[ContextItem, ...]
    milliseconds: Mapping[str, float]
    """Duration by stage: notice, recall, prompt, first token, reply."""
    tokens: Mapping[str, int]
    """Estimated token count by prompt section: persona, hot, history, recalled, message."""
    context_size: int
    prompt_tokens: int
    cached_tokens: int
    reply_tokens: int
    prompt: tuple[PromptMessage, ...]
    """Empty after erasure or the retention period has cleared the trace's text."""
