"""Finds the first date expression in a text."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo

from companion.core.patterns import lazy_compile
from companion.memory.dates.patterns import DATE_PATTERNS, MONTH, SEASON, SHORT_WEEKDAY, WEEKDAY
from companion.memory.dates.ranges import DAY, DateContext, DateRange
from companion.memory.dates.times import TimeOfDay

_DATE_HINT = lazy_compile(
    rf"\d|day\b|\b(?:{MONTH}|{SHORT_WEEKDAY}|(?:{SEASON}|week|weekend|fortnight|month|year|yr|decade|days|hour|hr|min"
    r"|minute|night)s?|tonight|tomorrow|tmrw?|tomoz|morning|afternoon|evening|noon|midnight|christmas|xmas|halloween"
    r"|valentines?|clock|past|quarter|[ap]m|at (?:two|three|four|five|six|seven|eight|nine|ten|eleven|twelve))\b",
    re.ASCII,
)
_CONTEXT_CHARS = 60
"""Maximum distance between a `_DATE_HINT` match and the rest of its date expression."""
_FUTURE_TENSE = lazy_compile(
    r"\b(?:will|won['’]t|gonna|shall|remind|tomorrow|(?<!was )(?<!were )(?:going|planning|hoping|about) to|upcoming|due"
    r"|(?:booked|scheduled|planned|set|moved|postponed) (?:\w+ ){0,4}(?:for|until)|(?:have|has|['’]ve) got"
    r"|got an? (?:\w+ )?(?:interview|appointment|exam|test|date|meeting|flight|deadline))\b|\w['’]ll\b"
)
_PAST_TENSE = lazy_compile(
    r"\b(?:was|were|did|had|been|ago|since|went|got|saw|met|said|told|took|came|made|bought|ate|ran|left|lost|won|found"
    r"|began|broke|fell|gave|felt|flew|drove|wrote|spoke|spent|sold|quit|read|sent|heard|slept|woke|threw|paid|became"
    r"|(?:was|did|were)n['’]?t|(?<!['’]m )(?<!am )(?<!is )(?<!be )(?<!so )(?<!are )(?<!getting )\w{2,}[^e\W]ed|died)\b"
)
_PRESENT_TENSE = lazy_compile(
    r"\b(?:am|is|are|have|has|im|need|want|starts?|begins?|leaves?|see you|let['’]s)\b|['’](?:m|re|s)\b"
)
_IMPLIED_FUTURE = lazy_compile(
    rf"\bin (?:\d\d?|an?|half|two|three|five|ten)\b|\b(?:at|on the) \d|\w{{3}}ing\b|{WEEKDAY}"
)
"""Marks a verbless phrase, such as "Interview on Tuesday", as future."""
_RANGE_SEPARATOR = lazy_compile(r" ?(?:to|until|till|through|[-–])\b ?| ?[-–] ?| and ", re.IGNORECASE)


@dataclass(frozen=True)
class Period:
    """A half-open range in UTC. A time of day is one minute long."""

    start: datetime
    end: datetime
    span: tuple[int, int]
    """Offsets of the expression. A time of day that is not adjacent to its date is applied but not included."""


def find_period(text: str, now: datetime, zone: tzinfo, *, prefer_future: bool | None = None) -> Period | None:
    """Return the first date in `text`. `prefer_future` resolves a bare "Tuesday"; None infers it from the tense."""
    # "İ" lowercases to two characters, which would shift the offsets.
    lowered = text.replace("İ", "I").lower()
    offset = 0
    while hint := _DATE_HINT.search(lowered, offset):
        start = lowered.rfind(" ", 0, max(0, hint.start() - _CONTEXT_CHARS)) + 1
        start = max(start, hint.start() - 2 * _CONTEXT_CHARS)
        end = hint.end() + 2 * _CONTEXT_CHARS
        is_future = prefer_future
        if is_future is None:
            is_future = _refers_to_future(lowered[start:end], hint.start() - start)
        result = _parse_period(text[start:end], DateContext(now.astimezone(zone), is_future))
        offset = hint.end() + _CONTEXT_CHARS if end < len(text) else len(text)
        if result and start + result[1][0] < offset:
            (begins_at, ends_at), span = result
            return Period(begins_at.astimezone(UTC), ends_at.astimezone(UTC), (start + span[0], start + span[1]))
    return None


def is_past_tense(text: str) -> bool:
    """Return True for "the interview went well" and False for "nervous about the interview"."""
    lowered = text.lower()
    return bool(_PAST_TENSE.search(lowered)) and not _FUTURE_TENSE.search(lowered)


def _refers_to_future(text: str, offset: int) -> bool:
    """Infer the tense from the clause that contains `offset`, falling back to the whole of `text`."""
    clause_start = max(text.rfind(separator, 0, offset) for separator in (". ", "! ", "? ", ", ", " but ", " and ")) + 1
    for context in (text[clause_start:offset], text):
        if _FUTURE_TENSE.search(context):
            return True
        if _PAST_TENSE.search(context):
            return False
        if _PRESENT_TENSE.search(context):
            return True
    return bool(_IMPLIED_FUTURE.search(text))


def _parse_period(text: str, context: DateContext) -> tuple[DateRange, tuple[int, int]] | None:
    dates = _find_dates(text, context)
    if not dates:
        time = TimeOfDay.from_text(text, None)
        nearest = time.resolve_nearest(context)
        return (nearest, _extend_span(time.spans[0], time.spans, text)) if nearest else None
    date_range, span = dates[0]
    if len(dates) > 1 and (separator := _RANGE_SEPARATOR.match(text, span[1])) and separator.end() >= dates[1][1][0]:
        end_range, (start, end) = dates[1]
        if end_range.end <= date_range.end:
            reparsed = _find_dates(text[start:end], DateContext(date_range.start, prefer_future=True))
            end_range = reparsed[0][0] if reparsed else end_range
        if end_range.end > date_range.end:
            return DateRange(date_range.start, end_range.end), (span[0], end)
    if timedelta(hours=23) <= date_range.end - date_range.start <= DAY:
        time = TimeOfDay.from_text(text, span)
        return time.apply_to_day(date_range), _extend_span(span, time.spans, text)
    return date_range, span


def _find_dates(text: str, context: DateContext) -> list[tuple[DateRange, tuple[int, int]]]:
    """Return the dates in text order. Of overlapping matches, the one that ends last takes precedence."""
    matches = [(match, parse) for pattern, parse in DATE_PATTERNS for match in pattern.finditer(text)]
    dates: list[tuple[DateRange, tuple[int, int]]] = []
    consumed_from = len(text)
    for match, parse in sorted(matches, key=lambda candidate: (-candidate[0].end(), candidate[0].start())):
        if match.end() > consumed_from:
            continue
        try:
            date_range = parse(match, context)
        except (ValueError, OverflowError):
            consumed_from = match.start()  # Reject "31 February" and its substrings.
            continue
        if date_range and date_range.start.year > 1:
            dates.insert(0, (date_range, match.span()))
            consumed_from = match.start()
    return dates


def _extend_span(span: tuple[int, int], adjacent_spans: list[tuple[int, int]], text: str) -> tuple[int, int]:
    start, end = span
    for other_start, other_end in adjacent_spans * 2:
        if text[min(end, other_end) : max(start, other_start)].strip(" ,") in ("", "on"):
            start, end = min(start, other_start), max(end, other_end)
    return start, end
