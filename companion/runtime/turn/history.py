"""Loads and trims the message history for the prompt."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from itertools import takewhile

from sqlalchemy import bindparam, select
from sqlmodel import col

from companion.core.text import estimate_tokens
from companion.core.types.messages import Role
from companion.store.tables.messages import MessageRow, apply_redactions
from companion.store.transaction import Snapshot

MAX_HISTORY_MESSAGES = 400
TEMPLATE_TOKENS = 6
"""The chat template's token overhead per message."""

# A prebuilt query without ORM objects, because every turn blocks on loading hundreds of rows.
_COLUMNS = ("id", "position", "session_id", "role", "speaker", "text", "hidden", "time")
_HISTORY_QUERY = (
    select(*(getattr(MessageRow, name) for name in _COLUMNS))
    .where(col(MessageRow.persona_id) == bindparam("persona_id"), col(MessageRow.position) >= bindparam("start"))
    .where(col(MessageRow.active))
    .order_by(col(MessageRow.position).desc())
    .limit(MAX_HISTORY_MESSAGES)
)


@dataclass(frozen=True)
class HistoryMessage:
    id: int
    position: int
    session_id: int
    role: Role
    speaker: str
    text: str
    time: datetime
    tokens: int


def load_history(
    db: Snapshot, persona_id: int, start: int, ignored_redactions: Mapping[int | None, Collection[int | None]]
) -> list[HistoryMessage]:
    """Load the active branch from position `start`, or its tail if the message at `start` is no longer active.

    `ignored_redactions` maps a message id to the memory ids whose redactions are not applied to it.
    """

    def get_visible_text(message_id: int, text: str, spans: list[list[int]] | None) -> str:
        ignored_ids = ignored_redactions.get(message_id, ())
        return apply_redactions(text, spans and [span for span in spans if span[2] not in ignored_ids])

    params = {"persona_id": persona_id, "start": start}
    rows = db.connection().execute(_HISTORY_QUERY, params).all()
    if start and (not rows or rows[-1].position != start):
        rows = db.connection().execute(_HISTORY_QUERY, params | {"start": 0}).all()
    return [
        HistoryMessage(message_id, position, session_id, role, speaker, text, time, count_message_tokens(text))
        for message_id, position, session_id, role, speaker, raw_text, redacted_spans, time in reversed(rows)
        if (text := get_visible_text(message_id, raw_text, redacted_spans)).strip()
    ]


@lru_cache(maxsize=2 * MAX_HISTORY_MESSAGES)
def count_message_tokens(text: str) -> int:
    return estimate_tokens(text) + TEMPLATE_TOKENS


def get_unanswered_messages(messages: Sequence[HistoryMessage]) -> Sequence[HistoryMessage]:
    count = sum(1 for _ in takewhile(lambda message: message.role is Role.USER, reversed(messages)))
    return messages[len(messages) - count :]


def truncate_middle(text: str, max_tokens: int) -> str:
    """Remove the middle of `text` if it exceeds `max_tokens`."""
    token_count = estimate_tokens(text)
    if token_count <= max_tokens:
        return text
    end = len(text) * max_tokens // token_count // 2
    return f"{text[:end]} […] {text[len(text) - end :]}"


def truncate_message(message: HistoryMessage, max_tokens: int) -> HistoryMessage:
    if message.tokens <= max_tokens:
        return message
    text = truncate_middle(message.text, max_tokens)
    return replace(message, text=text, tokens=count_message_tokens(text))


def trim_history(messages: Sequence[HistoryMessage], budget: int) -> Sequence[HistoryMessage]:
    """Return all `messages` if they fit `budget`, otherwise the newest that fit half of it.

    Servers cache only an unchanged prompt prefix, so the start of the history should move rarely.
    """
    total, count = sum(message.tokens for message in messages), len(messages)
    if total <= budget and count < MAX_HISTORY_MESSAGES - 1:
        return messages
    while count and (total > budget // 2 or count > MAX_HISTORY_MESSAGES // 2):
        total -= messages[-count].tokens
        count -= 1
    return messages[len(messages) - count :]
