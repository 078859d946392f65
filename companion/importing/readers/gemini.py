"""Reader for Gemini's activity in Google Takeout: MyActivity.json, which lists the newest prompt first."""

import re
from collections.abc import Iterator
from typing import Any

from companion.core.i18n import tr
from companion.core.types.messages import Role
from companion.importing.files import InputFile
from companion.importing.readers.base import ChatFormat, ParsedChat, ParsedMessage, ReadContext, SkipKind
from companion.importing.readers.html_text import extract_text, parse_html
from companion.importing.readers.json_stream import has_keys, iter_json_records, to_text
from companion.importing.readers.ordering import reverse_records
from companion.importing.readers.timestamps import TimestampParser

_ENGLISH_PREFIX = "Prompted "
_MAX_PREFIX_CHARACTERS = 40


def _find_prompt_prefix(file: InputFile, context: ReadContext) -> str:
    """Return the localized label before each prompt, which is the first words that all answered titles share."""
    prefix, count = None, 0
    for _, row in iter_json_records(file, ReadContext(context.zone)):
        if isinstance(row, dict) and row.get("safeHtmlItem"):
            title = str(row.get("title"))[:_MAX_PREFIX_CHARACTERS]
            if title.startswith(_ENGLISH_PREFIX):
                return _ENGLISH_PREFIX
            prefix, count = title if prefix is None else prefix, count + 1
            while not title.startswith(prefix):
                prefix = prefix[:-1]
    match = re.match(r"[^:：]*[:：]\s*" if count < 2 else r"[^:：]*[:：]\s*|.*\s", prefix or "")
    return match[0] if match else "" if count else _ENGLISH_PREFIX


def _parse_messages(file: InputFile, context: ReadContext) -> Iterator[ParsedMessage]:
    time_parser, prefix = TimestampParser(context), _find_prompt_prefix(file, context)
    for number, row in reverse_records(iter_json_records(file, context), context):
        with context.catch_record_errors(file, tr("line {name}"), number):
            title, responses = to_text(row["title"]), row.get("safeHtmlItem") or ()
            if not (responses or (prefix and title.startswith(prefix))):
                context.add_skipped(SkipKind.NOTICE)
                continue
            time = time_parser.parse_timestamp(row["time"])
            yield ParsedMessage(tr("You"), title.removeprefix(prefix), time, role=Role.USER)
            if responses:
                yield ParsedMessage("Gemini", "\n\n".join(map(_extract_response, responses)), time, role=Role.PERSONA)


def _extract_response(response: Any) -> str:
    return extract_text(parse_html(to_text(response["html"])))


def _read_chats(file: InputFile, context: ReadContext) -> Iterator[ParsedChat]:
    yield ParsedChat(title="Gemini", messages=_parse_messages(file, context), key="gemini")


def _matches_format(head: str) -> object:
    return has_keys(head, "header", "title", "time") and re.search(r'"header"\s*:\s*"[^"]*(?:Gemini|Bard)', head)


FORMAT = ChatFormat("Gemini", _matches_format, _read_chats)
