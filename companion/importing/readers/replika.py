"""Reader for Replika chats saved by backup scripts, as a table or as the service's JSON messages."""

from collections.abc import Iterator
from dataclasses import replace
from io import StringIO
from typing import Any

from companion.core.i18n import tr
from companion.core.types.messages import Role
from companion.importing.files import InputFile
from companion.importing.readers import transcript
from companion.importing.readers.base import ChatFormat, ParsedChat, ParsedMessage, ReadContext
from companion.importing.readers.json_stream import has_keys, iter_message_records, normalize_name, to_text
from companion.importing.readers.ordering import order_oldest_first
from companion.importing.readers.timestamps import TimestampParser

_COLUMNS = {"timestamp", "from", "text", "reaction", "id"}
_SENDERS = {"Customer": ("Me", Role.USER), "Robot": ("Rep", Role.PERSONA)}


def _read_table(file: InputFile, context: ReadContext) -> Iterator[ParsedChat]:
    for chat in transcript.TABLE_FORMAT.read_chats(file, context):
        yield replace(chat, messages=map(_convert_row, chat.messages))


def _convert_row(message: ParsedMessage) -> ParsedMessage:
    """The script writes each line break as a backslash and "n"."""
    message.text, message.role = message.text.replace("\\n", "\n"), message.role or Role.PERSONA
    return message


def _parse_json(file: InputFile, context: ReadContext) -> Iterator[ParsedMessage]:
    time_parser = TimestampParser(context)
    row: Any
    for number, row in iter_message_records(file, context):
        with context.catch_record_errors(file, tr("line {name}"), number):
            (speaker, role), key = _SENDERS[row["meta"]["nature"]], to_text(row.get("id"))
            time = time_parser.parse_timestamp(row["meta"]["timestamp"])
            yield ParsedMessage(speaker, to_text(row["content"].get("text")), time, key or None, role)


def _read_json(file: InputFile, context: ReadContext) -> Iterator[ParsedChat]:
    yield ParsedChat(title="Replika", messages=order_oldest_first(_parse_json(file, context), context))


def _is_table(head: str) -> bool:
    header = transcript.find_header(StringIO(head))
    return header is not None and set(map(normalize_name, header[2])) >= _COLUMNS


TABLE_FORMAT = ChatFormat("Replika", _is_table, _read_table)
JSON_FORMAT = ChatFormat("Replika", lambda head: has_keys(head, "meta", "nature", "content"), _read_json)
