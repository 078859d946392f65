"""Reader for the JSON exports of Messenger and Instagram, including Messenger's end-to-end encrypted chats."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from companion.core.i18n import tr
from companion.importing.files import InputFile
from companion.importing.readers.base import ChatFormat, ParsedChat, ParsedMessage, ReadContext, SkipKind
from companion.importing.readers.json_stream import JsonCursor, has_keys, to_text
from companion.importing.readers.ordering import order_oldest_first
from companion.importing.readers.timestamps import TimestampParser

_GENERATED_KEYS = frozenset({"is_unsent", "isUnsent", "call_duration", "users"})
"""Rows with these keys hold text that the app wrote."""
_GENERATED_TEXT = re.compile(r"Reacted \S+ to your message ?|Liked a message|.{20,99}+(?<= sent an attachment\.)")


def _read_chats(file: InputFile, context: ReadContext) -> Iterator[ParsedChat]:
    metadata: dict[str, Any] = {}
    # The title follows the messages, so it needs a pass of its own. The second pass reports any error.
    with ReadContext(context.zone).catch_file_errors(""), file.open_text() as text:
        cursor = JsonCursor(text)
        for name in cursor.iter_keys():
            metadata[name] = sum(1 for _ in cursor.iter_values()) if name == "messages" else cursor.read_value()
    title = _decode_text(metadata.get("title") or metadata.get("threadName")) or file.path.parent.name
    thread = to_text(metadata.get("thread_path")).rpartition("/")[2]
    messages = order_oldest_first(_parse_messages(file, context), context)
    yield ParsedChat(title=title, messages=messages, key=f"meta {thread}" if thread else None)


def _parse_messages(file: InputFile, context: ReadContext) -> Iterator[ParsedMessage]:
    time_parser = TimestampParser(context)
    with file.open_text() as stream:
        for number, row in enumerate(JsonCursor(stream).iter_member_values("messages"), 1):
            with context.catch_record_errors(file, tr("message {name}"), number):
                text = _decode_text(row.get("content") or row.get("text"))
                flags = (row[key] is not None and row[key] is not False for key in _GENERATED_KEYS.intersection(row))
                if any(flags) or _GENERATED_TEXT.fullmatch(text):
                    context.add_skipped(SkipKind.NOTICE)
                    continue
                speaker = _decode_text(row.get("sender_name") or row.get("senderName")) or tr("Deleted account")
                time = time_parser.parse_timestamp(row.get("timestamp_ms") or row.get("timestamp"))
                yield ParsedMessage(speaker, text, time)


def _decode_text(value: object) -> str:
    """Meta escapes each UTF-8 byte as a separate Latin-1 character, except in encrypted chats."""
    text = to_text(value)
    with suppress(UnicodeError):
        return text.encode("latin-1").decode()
    return text


def _get_part_order(file: InputFile) -> int:
    """message_1.json holds the newest messages."""
    return -file.part_number


def _matches_format(head: str) -> bool:
    return has_keys(head, "participants", "messages", "sender_name|senderName")


FORMAT = ChatFormat(tr("Messenger or Instagram"), _matches_format, _read_chats, get_part_order=_get_part_order)
