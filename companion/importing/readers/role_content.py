"""Reader for lists of role and content objects as in chat completion requests, which need no timestamps."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from companion.core.i18n import tr
from companion.importing.files import InputFile
from companion.importing.readers.base import ChatFormat, ParsedChat, ReadContext
from companion.importing.readers.json_stream import has_keys, iter_json_records
from companion.importing.readers.turns import Turn, TurnParser, parse_role

_SPEECH_ROLE = re.compile(r'"role"\s*:\s*"(?:user|assistant|human)"', re.IGNORECASE)
_TIME_KEYS = ("timestamp", "time", "created_at", "createdAt")


def _read_chats(file: InputFile, context: ReadContext) -> Iterator[ParsedChat]:
    """Consecutive message records form one chat, and each record with "messages" is a chat of its own."""
    parser, model_name = TurnParser(file, context), tr("Assistant")

    def iter_turns(rows: Iterator[tuple[int, Any]]) -> Iterator[Turn]:
        for number, row in rows:
            with context.catch_record_errors(file, tr("line {name}"), number):
                stamp = next(filter(None, map(row.get, _TIME_KEYS)), None)
                yield Turn(parse_role(row["role"]), row.get("content"), stamp)

    def iter_chats(is_chat: bool, records: Iterator[tuple[int, Any]]) -> Iterator[ParsedChat]:
        row_lists = (((number, row) for row in chat["messages"]) for number, chat in records) if is_chat else [records]
        for rows in row_lists:
            yield ParsedChat(title=file.path.stem, messages=parser.iter_messages(iter_turns(rows), model_name))

    for is_chat, records in groupby(iter_json_records(file, context), lambda record: _is_chat(record[1])):
        yield from iter_chats(is_chat, records)


def _is_chat(record: object) -> bool:
    return isinstance(record, dict) and isinstance(record.get("messages"), list)


def _matches_format(head: str) -> bool:
    is_card = has_keys(head, "spec|entries|first_mes|greeting|insertorder")
    return has_keys(head, "content") and bool(_SPEECH_ROLE.search(head)) and not is_card


FORMAT = ChatFormat(tr("Transcript"), _matches_format, _read_chats)
