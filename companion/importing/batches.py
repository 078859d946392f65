"""Reads chats into batches small enough that a write transaction never delays a user's turn for long."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from hashlib import blake2b
from itertools import chain, groupby
from typing import Any, NamedTuple

from companion.core.i18n import tr
from companion.core.text import estimate_tokens, sanitize_text, truncate_text
from companion.core.types.messages import MAX_MESSAGE_CHARACTERS, Role
from companion.importing.files import InputFile
from companion.importing.readers.base import ChatFormat, ParsedChat, ParsedMessage, ReadContext, SkipKind
from companion.importing.readers.message_text import split_pasted_messages, strip_generated_text
from companion.store.message_tree import MAX_SESSION_MESSAGES, MAX_SESSION_TOKENS

BATCH_MESSAGES = 500
BATCH_CHARACTERS = 100_000
_MAX_NAME_CHARACTERS = 200
_UNPRINTABLE = re.compile(r"\x1b\[[\d;]{0,20}m|[\0-\x08\x0e-\x1f]")
_REPEAT_CACHE_SIZE = 50_000


class ImportedMessage(NamedTuple):
    speaker: str
    handle: str
    role: Role | None
    text: str
    time: float
    """Unix timestamp in seconds."""
    token_count: int
    imported_id: str | None
    fingerprint: int
    is_undated: bool


@dataclass
class ChatChunk:
    """Consecutive messages of one chat."""

    service: str
    chat: ParsedChat
    """Metadata only: `chat.messages` is empty."""
    is_first: bool
    messages: list[ImportedMessage] = field(default_factory=list)
    sender_names: tuple[str, ...] = ()
    """Participants who may have no entry in `messages`."""

    def __getstate__(self) -> dict[str, Any]:
        """Pickle `messages` as plain tuples, which is several times faster."""
        return vars(self) | {"messages": list(map(tuple, self.messages))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, messages=list(map(ImportedMessage._make, state["messages"])))


@dataclass
class SessionBounds:
    """Time range (Unix seconds) and size of a session being built. Field names match `session` columns."""

    started_at: float
    last_at: float
    messages: int = 0
    tokens: int = 0

    def can_accept(self, time: float, idle_seconds: float) -> bool:
        """Return whether a message at `time` fits within the session limits of live chat."""
        is_within_gap = self.started_at - idle_seconds <= time <= self.last_at + idle_seconds
        return is_within_gap and self.messages < MAX_SESSION_MESSAGES and self.tokens < MAX_SESSION_TOKENS

    def add_message(self, time: float, token_count: int) -> None:
        if time > self.last_at:
            self.last_at = time
        elif time < self.started_at:
            self.started_at = time
        self.messages += 1
        self.tokens += token_count


def read_batches(files: Sequence[tuple[InputFile, ChatFormat]], context: ReadContext) -> Iterator[list[ChatChunk]]:
    """Yield batches of chunks. A chat's first chunk is never shortened to fit, since it may identify the chat."""
    batch: list[ChatChunk] = []
    message_count = character_count = 0
    for chunk in _read_chunks(files, context):
        batch.append(chunk)
        message_count += len(chunk.messages)
        character_count += sum(len(message.text) for message in chunk.messages)
        if _is_batch_full(message_count, character_count):
            yield batch
            batch, message_count, character_count = [], 0, 0
    if batch:
        yield batch


def _read_chunks(files: Sequence[tuple[InputFile, ChatFormat]], context: ReadContext) -> Iterator[ChatChunk]:
    empty_files, nonempty_services = [], set()
    for file, chat_format in _sort_parts(files):
        context.current_name, problem_count, is_empty = file.path.name, context.problem_count, chat_format.has_chats
        with context.catch_file_errors(file.path):
            for chat in chat_format.read_chats(file, context):
                for chunk in _split_chat(chat_format.service, chat, context):
                    is_empty = False
                    nonempty_services.add(chat_format.service)
                    chunk.sender_names = tuple(map(_normalize_name, context.sender_names))
                    context.sender_names.clear()
                    yield chunk
        context.sender_names.clear()
        if is_empty:
            empty_files.append((file, chat_format.service, context.problem_count > problem_count))
    for file, service, has_problems in empty_files:
        if service not in nonempty_services:
            cause = tr("It looks like an export ({service}), but no message could be read from it.")
            context.add_problem(file.path, cause.format(service=service))
        elif not has_problems:
            context.add_skipped(SkipKind.EMPTY_FILE, name=file.path.name)


def _sort_parts(files: Sequence[tuple[InputFile, ChatFormat]]) -> Iterator[tuple[InputFile, ChatFormat]]:
    """Put the files of a chat that spans several into chronological order."""
    for (_, chat_format), group in groupby(files, lambda item: (item[0].path.parent, item[1])):
        parts = [file for file, _ in group]
        if chat_format.get_part_order:
            parts.sort(key=chat_format.get_part_order)
        yield from ((file, chat_format) for file in parts)


def _is_batch_full(message_count: int, character_count: int) -> bool:
    return message_count >= BATCH_MESSAGES or character_count >= BATCH_CHARACTERS


def _split_chat(service: str, chat: ParsedChat, context: ReadContext) -> Iterator[ChatChunk]:
    chunk, character_count = ChatChunk(service, replace(chat, messages=()), True), 0
    try:
        for message in _normalize_messages(chat, context):
            chunk.messages.append(message)
            character_count += len(message.text)
            if _is_batch_full(len(chunk.messages), character_count):
                yield chunk
                chunk, character_count = ChatChunk(service, chunk.chat, False), 0
    except Exception:
        # Yield the messages parsed before the error, which are still valid.
        if chunk.messages:
            yield chunk
        raise
    if chunk.messages:
        yield chunk


def _normalize_messages(chat: ParsedChat, context: ReadContext) -> Iterator[ImportedMessage]:
    repeat_counts: dict[bytes, int] = {}
    # Transcripts are not split, so that Companion's own export matches the messages that it came from.
    is_verbatim = chat.may_overlap or chat.character
    split_messages = chain.from_iterable(map(partial(split_pasted_messages, context), chat.messages))
    for message in chat.messages if is_verbatim else split_messages:
        text, skip_kind = strip_generated_text(message)
        text = normalize_text(text)
        if skip_kind or not text:
            context.add_skipped(skip_kind or SkipKind.EMPTY)
        time = (message.time if message.time.tzinfo else message.time.replace(tzinfo=context.zone)).timestamp()
        speaker = _normalize_name(message.speaker)
        imported_id = message.id and sanitize_text(message.id)
        for start in range(0, len(text), MAX_MESSAGE_CHARACTERS):
            text_slice = text[start : start + MAX_MESSAGE_CHARACTERS]
            digest = _compute_digest(message, speaker if chat.may_overlap else "", text_slice)
            if message.identity:
                slice_key = digest + _hash_text(f"{start} {text_slice}")
                if slice_key in repeat_counts:
                    continue
                repeat_counts[slice_key] = 0
            # Identical messages with the same timestamp get distinct fingerprints.
            repeat_index = repeat_counts[digest] = repeat_counts.get(digest, -1) + 1
            fingerprint = int.from_bytes(digest, signed=True) ^ repeat_index
            token_count = estimate_tokens(text_slice)
            yield ImportedMessage(
                speaker,
                message.handle,
                message.role,
                text_slice,
                time,
                token_count,
                imported_id,
                fingerprint,
                message.is_undated,
            )
        if len(repeat_counts) > 2 * _REPEAT_CACHE_SIZE:
            repeat_counts = dict(list(repeat_counts.items())[_REPEAT_CACHE_SIZE:])


@lru_cache(maxsize=256)
def _normalize_name(name: str) -> str:
    return truncate_text(normalize_text(name), _MAX_NAME_CHARACTERS)


def normalize_text(text: str) -> str:
    if not text.isprintable():
        text = sanitize_text(_UNPRINTABLE.sub("", text))
    return unicodedata.normalize("NFC", text).strip()


def _compute_digest(message: ParsedMessage, speaker: str, text: str) -> bytes:
    """Hash `message`, excluding what varies between exports: the user's time zone and contact names."""
    identity = message.identity
    if not identity:
        time = message.time.timestamp() if message.time.tzinfo else message.time
        identity = f"{time} {speaker} {' '.join(text.split())}"
    return _hash_text(identity)


def _hash_text(text: str) -> bytes:
    return blake2b(text.encode(errors="replace"), digest_size=8).digest()
