"""Reader for generic transcripts (speaker, time and text per message) in JSON Lines, JSON or CSV."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import chain, islice
from typing import Any

from companion.core.errors import InputError
from companion.core.i18n import tr
from companion.core.types.messages import Role
from companion.importing.files import MAX_LINE_CHARACTERS, InputFile
from companion.importing.readers import json_stream
from companion.importing.readers.base import ChatFormat, ParsedChat, ParsedMessage, ReadContext, SkipKind
from companion.importing.readers.json_stream import normalize_name, to_text
from companion.importing.readers.ordering import order_oldest_first
from companion.importing.readers.timestamps import TimestampParser
from companion.importing.readers.turns import ROLES, extract_content

TranscriptRecords = Iterator[tuple[int, dict[str, Any]]]
"""(line number, values by canonical field name) for each message."""
RecordReader = Callable[[InputFile, ReadContext], TranscriptRecords]

_FIELD_ALIASES = {
    "id": ("id", "messageid"),
    "speaker": ("speaker", "sender", "author", "from", "sendername", "name", "username", "user", "who"),
    "time": ("time", "timestamp", "datetime", "createdat", "sentat", "sent", "when"),
    "date": ("date", "day"),
    "text": ("text", "message", "content", "body", "msg"),
    "role": ("role",),
}
_SPEAKER_ROLES = {name: ROLES[name] for name in (*Role, "human", "me", "assistant")}
"""Speaker names that imply a role. The other role names, such as "Ai", can be personal names."""
_SYSTEM_ROLES = ("system", "developer", "tool", "function", "metadata")
_MARKDOWN_RULE = re.compile(r"[\s|:-]*-[\s|:-]*")
_TEXT_NAME = re.compile("|".join(_FIELD_ALIASES["text"]), re.IGNORECASE)
_ARRAY_ITEM = re.compile(r"(?<=[\[,])\s*\{")
_SAMPLE_LINES = 200
_SEPARATORS = ",;\t|"
_MAX_PREAMBLE_LINES = 30
_TIME_OF_DAY = re.compile(r"\s*\d{1,2}[:.]\d\d(:\d\d(\.\d+)?)?\s*([ap]\.?\s?m\.?)?\s*", re.IGNORECASE)

csv.field_size_limit(MAX_LINE_CHARACTERS)


@lru_cache(maxsize=64)
def _map_field_indices(names: tuple[str, ...]) -> dict[str, int]:
    """Map each canonical field name to the index of its alias in `names`."""
    keys = [re.sub(r"\(.*\)|[\W_]", "", normalize_name(name[:60])) for name in names]
    indices = {
        field: [keys.index(alias) for alias in aliases if alias in keys] for field, aliases in _FIELD_ALIASES.items()
    }
    return {field: matches[0] for field, matches in indices.items() if matches}


def _is_transcript(names: Iterable[str]) -> bool:
    fields = _map_field_indices(tuple(names)).keys()
    return "text" in fields and bool(fields & {"speaker", "role"}) and bool(fields & {"time", "date"})


def _read_json_records(file: InputFile, context: ReadContext) -> TranscriptRecords:
    for number, record in json_stream.iter_message_records(file, context):
        if isinstance(record, dict):
            values = list(record.values())
            yield number, {field: values[index] for field, index in _map_field_indices(tuple(record)).items()}
        else:
            context.add_line_problem(file, number, tr("It isn't a message."))


def find_header(lines: Iterable[str]) -> tuple[int, str, list[str]] | None:
    """Return the header's line number, separator and column names, skipping any preamble in `lines`."""
    for number, line in enumerate(islice(lines, _MAX_PREAMBLE_LINES), 1):
        if not _TEXT_NAME.search(line[:4000]):
            continue
        for separator in (candidate for candidate in _SEPARATORS if line.count(candidate) > 1):
            names = next(csv.reader([line[:4000].rstrip("\n")], delimiter=separator, skipinitialspace=True), [])
            if _is_transcript(names):
                return number, separator, names
    return None


def _read_table_records(file: InputFile, context: ReadContext) -> TranscriptRecords:
    lines = context.iter_lines(file)
    header = find_header(lines)
    assert header
    header_line, separator, names = header
    context.add_skipped(
        SkipKind.PREAMBLE, sum(bool(line.strip()) for line in islice(file.iter_lines(), header_line - 1))
    )
    fields = _map_field_indices(tuple(names))
    width = max(index for index, name in enumerate(names) if name.strip()) + 1
    # The appended sentinel line ends up inside a cell only if a quote is never closed.
    rows = csv.reader(chain(lines, ["\n", "\0"]), delimiter=separator, skipinitialspace=separator != "\t")
    number = header_line + 1
    try:
        for row in rows:
            if row and row[-1].endswith("\n\0"):
                raise csv.Error
            if any(cell.strip() for cell in row[width:]):
                problem = tr("It has more cells than the header. Put quotes around its text.")
                context.add_line_problem(file, number, problem)
            elif (
                row != names
                and not _MARKDOWN_RULE.fullmatch("".join(row))
                and any(cell.strip(" \0\x1a`") for cell in row)
            ):
                yield number, {field: row[index] for field, index in fields.items() if index < len(row)}
            number = header_line + rows.line_num + 1
    except csv.Error as error:
        raise InputError(tr("A quote that opens on line {number} is never closed.").format(number=number)) from error


def _get_timestamp(record: dict[str, Any]) -> object:
    day, time = record.get("date"), record.get("time")
    return f"{day} {time}" if day and _TIME_OF_DAY.fullmatch(str(time)) else time or day


def _to_stripped_text(value: object) -> str:
    return to_text(value).strip()


def _parse_messages(read_records: RecordReader, file: InputFile, context: ReadContext) -> Iterator[ParsedMessage]:
    time_parser = TimestampParser(
        context, lambda: (_get_timestamp(record) for _, record in read_records(file, ReadContext(context.zone)))
    )
    spellings: dict[str, str] = {}
    for number, record in read_records(file, context):
        try:
            role = _to_stripped_text(record.get("role"))
            if role.lower() in _SYSTEM_ROLES:
                context.add_skipped(SkipKind.SYSTEM)
                continue
            if "text" not in record:
                raise InputError(tr("It has no text."))
            speaker = _to_stripped_text(record.get("speaker")) or role
            if not (text := extract_content(record["text"], context).strip()):
                context.add_skipped(SkipKind.EMPTY)
                continue
            if not speaker:
                raise InputError(tr("It has no speaker."))
            declared_role = ROLES.get(normalize_name(role)) if role else _SPEAKER_ROLES.get(normalize_name(speaker))
            speaker = spellings.setdefault(normalize_name(speaker), speaker)
            time = time_parser.parse_timestamp(_get_timestamp(record))
            yield ParsedMessage(speaker, text, time, _to_stripped_text(record.get("id")) or None, declared_role)
        except InputError as error:
            context.add_line_problem(file, number, error)


def _read_chats(read_records: RecordReader, file: InputFile, context: ReadContext) -> Iterator[ParsedChat]:
    messages = order_oldest_first(_parse_messages(read_records, file, context), context)
    yield ParsedChat(title=file.path.stem, messages=messages, may_overlap=True)


def _is_json(head: str) -> bool:
    """Return whether an early line of `head` is a JSON message; the first may be malformed or a header."""
    head = json_stream.strip_json_preamble(head)
    starts = [head.removeprefix("["), *head.split("\n", _MAX_PREAMBLE_LINES)[1:_MAX_PREAMBLE_LINES]]
    if head.startswith("[") or json_stream.is_message_wrapper(head):
        starts += [head[match.start() :] for match in islice(_ARRAY_ITEM.finditer(head), _MAX_PREAMBLE_LINES)]
        starts = starts if head.startswith("{") or not json_stream.is_message_wrapper(head[1:]) else []
    return any(_is_transcript(json_stream.list_top_level_keys(start)) for start in starts)


def _measure_table_coverage(head: str) -> float:
    """Return the share of records that have as many cells as the header."""
    lines = head.split("\n")[:_SAMPLE_LINES]
    header = find_header(lines)
    assert header
    if header[1] == "|" and _MARKDOWN_RULE.fullmatch("".join(lines[header[0] : header[0] + 1])):
        # Prose around a Markdown table would be lost, however long the table is. The last line may be truncated.
        complete_lines = head.splitlines()[: None if head.endswith("\n") else -1]
        if any(line.strip() and "|" not in line and not line.startswith(("#", "```")) for line in complete_lines):
            return 0
    rows = [row for row in csv.reader(lines, delimiter=header[1]) if any(map(str.strip, row))]
    return sum(len(row) == len(header[2]) for row in rows) / len(rows)


SERVICE = tr("Transcript")
JSON_FORMAT = ChatFormat(SERVICE, _is_json, partial(_read_chats, _read_json_records))
TABLE_FORMAT = ChatFormat(
    SERVICE,
    lambda head: find_header(head.split("\n", _MAX_PREAMBLE_LINES)),
    partial(_read_chats, _read_table_records),
    measure_coverage=_measure_table_coverage,
)
