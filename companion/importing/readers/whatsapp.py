"""Reader for WhatsApp's "Export chat" files from iOS and Android, in any locale."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, islice

from companion.core.errors import InputError
from companion.core.i18n import tr
from companion.core.patterns import lazy_compile
from companion.core.types.messages import Role
from companion.importing.files import InputFile
from companion.importing.readers import whatsapp_notices as notices
from companion.importing.readers.base import (
    ChatFormat,
    ParsedChat,
    ParsedMessage,
    ReadContext,
    SkipKind,
    format_forwarded_name,
)
from companion.importing.readers.timestamps import (
    BIDI_MARKS,
    DATE_FIRST_STAMP,
    TIME_FIRST_STAMP,
    TimestampParser,
    strip_bidi_marks,
)

_DELIMITERS = ((r"\[", r"\]"), ("", r"\s[-–—](?=\s|$)"), ("", r":(?=\s)"))
_HEADERS = [
    lazy_compile(rf"\s?{opening}(?P<stamp>{stamp}){closing}\s*")
    for stamp in (DATE_FIRST_STAMP, TIME_FIRST_STAMP)
    for opening, closing in _DELIMITERS
]
"""One pattern for each style. A file has a single style, so a header in another is pasted text."""
_UNREADABLE_HEADER = lazy_compile(
    r"(?=\W{0,2}\d)(?=.{0,40}\d[:.]\d\d)(?P<stamp>(?:\D{0,20}+\d++){4,7}\D{0,20}?)(?P<closing>\]|\s[-–—])\s(?=[^:\n]{1,80}:\s)"
)
_SENDER = re.compile(r"([^:：\n]{1,80})[:：](?!//)[ \xa0]?")
_SYSTEM_LINE = lazy_compile(
    r"\b(?:created (?:the )?group|changed (?:the|this) (?:subject|group)|pinned a message|end-to-end)\b"
    r"|^[^\"“„«]*[\"“„«][^\"”“»]*$"
)
_MARKDOWN_HEADING = re.compile(r"#{1,6} \S")
_MAX_PREAMBLE_LINES = 8
_MAX_TITLE_LINES = 3
_SAMPLE_LINES = 200


@dataclass(slots=True)
class _Entry:
    line_number: int
    stamp: str | None
    """None for the lines before the first header."""
    lines: list[str]


def _find_header_pattern(line: str) -> re.Pattern[str] | None:
    return next((pattern for pattern in _HEADERS if pattern.match(line)), None)


def _iter_entries(lines: Iterable[str]) -> Iterator[_Entry]:
    entry, pattern, is_bracketed = _Entry(1, None, []), None, False
    for number, line in enumerate(lines, 1):
        stripped_line = strip_bidi_marks(line)
        if pattern is None:
            pattern, is_bracketed = _find_header_pattern(stripped_line), stripped_line.lstrip().startswith("[")
        header = pattern and pattern.match(stripped_line)
        if pattern and not header:
            header = _match_unreadable_header(stripped_line, is_bracketed)
        if header:
            yield entry
            entry = _Entry(number, header["stamp"], [_drop_prefix(line, header.end())])
        else:
            entry.lines.append(line)
    yield entry


def _match_unreadable_header(line: str, is_bracketed: bool) -> re.Match[str] | None:
    """Match a line with the file's delimiters and a sender but an unknown date format, other than a pasted header."""
    match = _UNREADABLE_HEADER.match(line)
    if not match or is_bracketed != (match["closing"] == "]"):
        return None
    is_pasted = is_bracketed and re.match(r"\[\d\d?[./-]\d\d?\.?,?\s|\[\D*\d\d?:\d\d\D", line)
    return None if is_pasted else match


def _drop_prefix(line: str, count: int) -> str:
    """Return `line` without its first `count` characters, not counting direction marks."""
    if line[:count] == strip_bidi_marks(line[:count]):
        return line[count:]
    return re.sub(f"^(?:[{BIDI_MARKS}]*+.){{{count}}}", "", line, count=1, flags=re.DOTALL)


def _sample_timestamps(file: InputFile) -> Iterator[str]:
    """Yield at least one timestamp per day. Lines with the same prefix have the same day and month."""
    groups = groupby(file.iter_lines(), lambda line: strip_bidi_marks(line[:20])[:11])
    return (entry.stamp for entry in _iter_entries(next(group) for _, group in groups) if entry.stamp)


@lru_cache(maxsize=256)
def _parse_sender(text: str) -> str | None:
    """Return the name in the `text` before a colon, or None if it is the start of a notice."""
    return None if _SYSTEM_LINE.search(text) else strip_bidi_marks(text).strip().lstrip("~").strip()


def _parse_messages(file: InputFile, context: ReadContext) -> Iterator[ParsedMessage]:
    time_parser = TimestampParser(context, lambda: _sample_timestamps(file))
    for entry in _iter_entries(context.iter_lines(file)):
        if entry.stamp is None:
            context.add_skipped(SkipKind.PREAMBLE, sum(bool(line.strip()) for line in entry.lines))
            continue
        try:
            time = time_parser.parse_timestamp(entry.stamp)
        except InputError as error:
            context.add_line_problem(file, entry.line_number, error.message)
            continue
        sender = _SENDER.match(entry.lines[0])
        if not sender or (speaker := _parse_sender(sender[1])) is None:
            context.add_skipped(SkipKind.NOTICE)
            continue
        sender_name, role = speaker, None
        first, continuation, skip_kind = entry.lines[0][sender.end() :], entry.lines[1:], None
        if forward_mark := notices.find_forward_mark(first):
            first, speaker, role = _drop_prefix(first, forward_mark.end()), format_forwarded_name(""), Role.OTHER
        if len(continuation) > 1 and notices.is_poll([first, *continuation]):
            speaker, role = tr("Poll"), Role.OTHER
        else:
            first, skip_kind = notices.strip_placeholder(first)
        text = notices.strip_edit_mark(strip_bidi_marks("".join([first, *continuation])).strip().removesuffix("\x1a"))
        if role or skip_kind is SkipKind.ATTACHMENT:
            context.sender_names.add(sender_name)
        if skip_kind:
            context.add_skipped(skip_kind)
        if text or not skip_kind:
            yield ParsedMessage(speaker, text, time, role=role)


def _read_chats(file: InputFile, context: ReadContext) -> Iterator[ParsedChat]:
    title_path = file.path.parent if file.path.stem == "_chat" else file.path
    title = re.sub(r"^WhatsApp[ -]Chat (?:with|mit|-) ", "", title_path.stem) or tr("WhatsApp chat")
    yield ParsedChat(title=title, messages=_parse_messages(file, context))


def _sample_entries(head: str) -> list[_Entry]:
    return list(_iter_entries(islice(head.rstrip().split("\n", _SAMPLE_LINES), _SAMPLE_LINES)))


def _matches_format(head: str) -> bool:
    preamble, *entries = _sample_entries(head)
    has_sender = any(_SENDER.match(entry.lines[0]) for entry in entries)
    return has_sender and sum(bool(line.strip()) for line in preamble.lines) < _MAX_PREAMBLE_LINES


def _measure_coverage(head: str) -> float:
    """Any text could continue a message, so only text that is laid out as a document counts against a chat."""
    preamble, *entries = _sample_entries(head)
    line_counts = [sum(bool(line.strip()) for line in entry.lines) for entry in (preamble, *entries)]
    senders = [match[1] for entry in entries if (match := _SENDER.match(entry.lines[0]))]
    is_monologue = len(set(senders)) == 1
    if is_monologue and len(entries) > 2 * len(senders):
        # Most entries would be dropped as notices.
        return 0
    has_long_preamble = line_counts[0] > (1 if is_monologue else _MAX_TITLE_LINES)
    foreign_count = line_counts[0] * (has_long_preamble or sum(line_counts[1:]) > len(entries) < 3)
    foreign_count += any(map(_MARKDOWN_HEADING.match, preamble.lines)) * sum(line_counts)
    for entry, count in zip(entries, line_counts[1:], strict=True):
        if notices.is_poll([_SENDER.sub("", entry.lines[0], 1), *entry.lines[1:]]):
            continue
        # WhatsApp trims messages, so only a poll ends with a blank line.
        is_prose = not entry.lines[-1].strip() or not _SENDER.match(entry.lines[0]) or len(entries) == 1
        has_paragraphs = any(not line.strip() for line in entry.lines)
        if (is_prose and has_paragraphs) or any(map(_MARKDOWN_HEADING.match, entry.lines[1:])):
            foreign_count += min(count - 1, _MAX_PREAMBLE_LINES)
    return 1 - foreign_count / sum(line_counts)


FORMAT = ChatFormat("WhatsApp", _matches_format, _read_chats, measure_coverage=_measure_coverage)
