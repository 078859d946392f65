"""Reader for Telegram Desktop's HTML export: messages.html, messages2.html and so on."""

import re
from collections.abc import Iterator
from typing import Any

from companion.core.errors import InputError
from companion.core.i18n import tr
from companion.core.types.messages import Role
from companion.importing.files import InputFile, build_size_error
from companion.importing.readers.base import (
    ChatFormat,
    ParsedChat,
    ParsedMessage,
    ReadContext,
    SkipKind,
    format_forwarded_name,
)
from companion.importing.readers.html_text import extract_text, parse_html
from companion.importing.readers.timestamps import TimestampParser

MAX_PAGE_BYTES = 64 << 20
"""A page holds about 1,000 messages."""
_TIMESTAMP = re.compile(r"(\d\d)\.(\d\d)\.(\d{4}) (\d\d:\d\d:\d\d)(?: UTC([+-]\d\d:\d\d))?")


def _read_chats(file: InputFile, context: ReadContext) -> Iterator[ParsedChat]:
    if file.size > MAX_PAGE_BYTES:
        raise build_size_error(MAX_PAGE_BYTES)
    with file.open_text() as text:
        page = parse_html(text.read())
    title = extract_text(page.find(".//div[@class='page_header']//div[@class='text bold']"))
    yield ParsedChat(title=title, messages=_parse_messages(file, context, page), key=f"telegram html {title}")


def _parse_messages(file: InputFile, context: ReadContext, page: Any) -> Iterator[ParsedMessage]:
    time_parser, sender, author = TimestampParser(context), "", ""
    for element in page.iterfind(".//div[@class='history']/div"):
        key = element.get("id", "").removeprefix("message")
        if "service" in element.get("class", "").split():
            # Date separators have negative ids.
            context.add_skipped(SkipKind.NOTICE, int(key.isdecimal()))
            continue
        with context.catch_record_errors(file, tr("message {name}"), key):
            parts = _index_children(_index_children(element)["body"])
            # Consecutive messages of one sender name the sender only once.
            if not (sender := _get_name(parts) or sender):
                raise InputError(tr("It has no speaker."))
            stamp = _TIMESTAMP.sub(_format_iso_timestamp, parts["date"].get("title", ""))
            speaker, role = sender, None
            if "forwarded" in parts:
                parts = _index_children(parts["forwarded"])
                author = _get_name(parts) or author
                speaker, role = format_forwarded_name(author), Role.OTHER
            text, time = extract_text(parts.get("text")), time_parser.parse_timestamp(stamp)
            yield ParsedMessage(speaker, text, time, key or None, role, identity=key and f"{key} {stamp[:7]}")


def _format_iso_timestamp(match: re.Match[str]) -> str:
    day, month, year, time, offset = match.groups("")
    return f"{year}-{month}-{day}T{time}{offset}"


def _index_children(element: Any) -> dict[str, Any]:
    """Map each CSS class to the first child of `element` that has it."""
    return {name: child for child in reversed(element) for name in child.get("class", "").split()}


def _get_name(parts: dict[str, Any]) -> str:
    """Exclude the child elements, which hold "via @bot" or a forwarded message's date."""
    return (parts["from_name"].text or "").strip() if "from_name" in parts else ""


def _matches_format(head: str) -> bool:
    return head.startswith("<") and 'class="page_body chat_page"' in head and 'class="history"' in head


FORMAT = ChatFormat("Telegram", _matches_format, _read_chats, get_part_order=lambda file: file.part_number)
