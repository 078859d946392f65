"""Parses timestamps in the formats and locales of chat exports."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, timedelta
from functools import cached_property, lru_cache
from itertools import combinations
from typing import NamedTuple

from dateutil import parser

from companion.core.errors import InputError
from companion.core.i18n import tr
from companion.core.patterns import lazy_compile
from companion.core.text import truncate_text
from companion.importing.readers import locales
from companion.importing.readers.base import ReadContext
from companion.importing.readers.date_order import DateOrder, NumericDate, infer_date_orders

VALID_YEARS = range(1970, 2200)
_MAX_UTC_OFFSET = timedelta(hours=18)
_ENGLISH_PERIODS = ("am", "pm")
_WORD = r"[^\d\[\]:\n]"
_DATE = (
    r"(?P<date>(?P<a>\d{1,4})(?:[-/.]|\s?[年년])\s?(?P<b>\d{1,2})(?:[-/.]|\s?[月월])\s?(?P<c>\d{1,4}+))"
    r"(?:\.|\s?[日일])?+"
)
_TIME = r"(?P<hour>\d{1,2})(?:[:.]|\s?h\s?)(?P<minute>\d\d)(?:(?:[:.]|\smin\s)(?P<second>\d\d))?+"
DATE_FIRST_STAMP = rf"{_DATE}(?P<before>{_WORD}{{0,30}}+){_TIME}(?P<after>{_WORD}{{0,30}}?)"
TIME_FIRST_STAMP = rf"(?P<before>{_WORD}{{0,20}}+){_TIME}(?P<after>{_WORD}{{1,30}}+){_DATE}"
"""In both patterns, `before` and `after` are the words around the time: a day period or fixed text."""
_STAMPS = [lazy_compile(pattern) for pattern in (DATE_FIRST_STAMP, TIME_FIRST_STAMP)]
_LEADING_DATE = lazy_compile(_DATE)
_NAMED_MONTH_DATE = lazy_compile(r"(\d{1,2})\.?\s(?:\w\w\s)?([^\d\s]{2,20})\s(?:\w\w\s)?(\d{4})(.*)")
_ENGLISH_STAMP = lazy_compile(
    r"(?P<date>[a-z]{3,9} \d\d?, \d{4}),? (?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d))? ?(?P<period>[ap]m)?",
    re.IGNORECASE | re.ASCII,
)
"""As in "March 15, 2024 6:30pm". Matched separately so that the slow dateutil runs once per date."""
_ZONE_NAME = re.compile(r"(?:^|[\sM])(?:[A-Z]{2,3}T|UTC|Z)$")
_NUMBER = re.compile(r"\d++(?:[.,]\d++)?")
BIDI_MARKS = "\u200e\u200f\u061c\u202a\u202b\u202c\u2066\u2067\u2068\u2069\ufeff"
_DIRECTION_MARK = re.compile(f"[{BIDI_MARKS}]")
_SPREADSHEET_DAYS = range(25_569, 100_000)
_SPREADSHEET_EPOCH = datetime.fromisoformat("1899-12-30")
_DISTINCT_DEFAULTS = [datetime.fromisoformat(day) for day in ("2000-01-01", "2004-03-03")]
_UTC_OFFSET_HOURS = {
    "EST": -5,
    "EDT": -4,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
    "CET": 1,
    "CEST": 2,
    "JST": 9,
}


def strip_bidi_marks(text: str) -> str:
    """Remove Unicode bidirectional control characters from `text`."""
    return text if text.isascii() else _DIRECTION_MARK.sub("", text)


class _FileSurvey(NamedTuple):
    dates: list[NumericDate]
    languages: set[str]
    """The languages that have the most of the file's day periods; empty if it has only AM and PM."""


class TimestampParser:
    """Parses one file's timestamps. `list_stamps` is called only to resolve an ambiguous field order or day period."""

    def __init__(self, context: ReadContext, list_stamps: Callable[[], Iterable[object]] = tuple) -> None:
        self._context = context
        self._list_stamps = list_stamps
        self._date_cache: dict[str, datetime] = {}
        self._hour_cache: dict[tuple[str, int], int] = {}
        self._date_orders: list[DateOrder] | None = None

    def parse_timestamp(self, stamp: object) -> datetime:
        text = strip_bidi_marks(str(stamp)).strip()
        if stamp is None or not text:
            raise InputError(tr("It has no time."))
        try:
            time = self._parse_text(text)
            if time.year not in VALID_YEARS or ((offset := time.utcoffset()) and abs(offset) > _MAX_UTC_OFFSET):
                raise ValueError(time)
        except (ValueError, ArithmeticError, OSError) as error:
            raise InputError(
                tr("“{value}” isn't a date that Companion can read.").format(value=truncate_text(text, 40)),
                tr("Write it like 2024-03-15 18:30."),
            ) from error
        return time

    def _parse_text(self, text: str) -> datetime:
        if _NUMBER.fullmatch(text):
            return _parse_number(text.replace(",", "."))
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            text = unicodedata.normalize("NFKC", text)
        if (match := _match_stamp(text)) and (label := _find_period(match)) is not None:
            return self._combine_time(self._parse_date(match), match, label)
        if match := _ENGLISH_STAMP.fullmatch(text):
            return self._combine_time(_parse_free_form(match["date"]), match, (match["period"] or "").lower())
        if match := _LEADING_DATE.match(text):
            day, suffix = self._parse_date(match), text[match.end() :]
            return _parse_free_form(f"{day.date()} {suffix.removeprefix('T')}") if suffix else day
        try:
            return _parse_free_form(text)
        except ValueError:
            match = _NAMED_MONTH_DATE.search(text)
            if match is None or (month := locales.find_month(locales.normalize_label(match[2]))) is None:
                raise
            return self._parse_text(f"{match[3]}-{month:02}-{match[1]:0>2}{match[4]}")

    def _combine_time(self, day: datetime, match: re.Match[str], label: str) -> datetime:
        hour, minute, second = match.group("hour", "minute", "second")
        # Positional arguments are several times faster than keywords.
        return day.replace(
            day.year, day.month, day.day, self._parse_hour(int(hour), label), int(minute), int(second or 0)
        )

    def _parse_hour(self, hour: int, label: str) -> int:
        if not label or hour > 12:
            return hour
        if (label, hour) not in self._hour_cache:
            languages = () if label in _ENGLISH_PERIODS else self._survey.languages
            # Unpacking raises ValueError if the file's language leaves two readings.
            (self._hour_cache[label, hour],) = locales.resolve_hours(label, hour, languages)
        return self._hour_cache[label, hour]

    def _parse_date(self, match: re.Match[str]) -> datetime:
        if (day := self._date_cache.get(match["date"])) is None:
            numeric_date = NumericDate(match["date"], match.group("a", "b", "c"))
            day = self._date_cache[match["date"]] = datetime.combine(
                self._choose_date(numeric_date, match[0]), datetime.min.time()
            )
        return day

    def _choose_date(self, numeric_date: NumericDate, stamp: str) -> date:
        context, today = self._context, self._context.now.date()
        readings = {order: day for order in DateOrder if (day := numeric_date.to_date(order, today))}
        if not readings:
            raise ValueError(stamp)
        if len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        if self._date_orders is None:
            self._date_orders = infer_date_orders(self._survey.dates or [numeric_date], self._survey.languages, today)
        orders = [order for order in self._date_orders if order in readings] or list(readings)
        if len({readings[order] for order in orders}) > 1:
            context.ambiguous_date = context.ambiguous_date or stamp
            context.may_be_year_first |= DateOrder.YEAR_FIRST in orders
        if context.options.year_first and DateOrder.YEAR_FIRST in readings:
            return readings[DateOrder.YEAR_FIRST]
        answer = DateOrder.MONTH_FIRST if context.options.day_first is False else DateOrder.DAY_FIRST
        return readings[answer if answer in orders else orders[0]]

    @cached_property
    def _survey(self) -> _FileSurvey:
        dates, labels = {}, set()
        for stamp in self._list_stamps():
            text = unicodedata.normalize("NFKC", strip_bidi_marks(str(stamp)).strip())
            if match := _match_stamp(text):
                labels.add(_find_period(match))
            if (match := match or _LEADING_DATE.match(text)) and len(match["a"]) <= 2:
                dates[match["date"]] = NumericDate(match["date"], match.group("a", "b", "c"))
        localized_labels = (label for label in labels if label and label not in _ENGLISH_PERIODS)
        counts = Counter(language for label in localized_labels for language in locales.get_label_languages(label))
        languages = {language for language, count in counts.items() if count == max(counts.values())}
        return _FileSurvey(list(dates.values()), languages)


def _match_stamp(text: str) -> re.Match[str] | None:
    return _STAMPS[0].fullmatch(text) or _STAMPS[1].fullmatch(text)


def _find_period(match: re.Match[str]) -> str | None:
    """Return the normalized day period in `match`, "" if it has none, or None if it has an unknown word."""
    before, after = _extract_period(match["before"]), _extract_period(match["after"])
    return None if before is None or after is None else after or before


@lru_cache(maxsize=256)
def _extract_period(words: str) -> str | None:
    label = locales.normalize_label(words)
    if label in ("", "t", *_ENGLISH_PERIODS):
        return label.removeprefix("t")
    if _ZONE_NAME.search(words):
        return None
    tokens = [token for word in re.split(r"[\s,،]+", words) if (token := locales.normalize_label(word))]
    if all(map(locales.is_date_literal, tokens)) and not locales.get_label_languages(label):
        return ""
    spans = sorted(combinations(range(len(tokens) + 1), 2), key=lambda span: span[0] - span[1])
    for start, end in spans:
        period, others = "".join(tokens[start:end]), ("".join(tokens[:start]), "".join(tokens[end:]))
        if locales.get_label_languages(period) and all(map(locales.is_date_literal, filter(None, others))):
            return period
    return "" if locales.is_date_literal(label) else None


def _parse_number(text: str) -> datetime:
    number = float(text)
    if int(number) in _SPREADSHEET_DAYS:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    if len(text) in (8, 12, 14) and text.isdigit() and text.startswith(("19", "20")):
        return datetime.fromisoformat(f"{text[:8]}T{text[8:] or '00'}")
    if number < 1e8:
        raise ValueError(text)
    while number > 1e11:
        number /= 1000
    return datetime.fromtimestamp(number, UTC)


@lru_cache(maxsize=256)
def _parse_free_form(text: str) -> datetime:
    """Parse `text` with dateutil twice, using different defaults to detect a missing date component."""
    # dateutil follows POSIX and would read "GMT+2" as UTC-2.
    text = re.sub(r"(?:GMT|UTC)(?=[+-]\d)", "", re.sub(r"\s*\([^()]*\)$", "", text[:100]))
    result, control = (parser.parse(text, default=default, tzinfos=_get_utc_offset) for default in _DISTINCT_DEFAULTS)
    if result != control:
        raise ValueError(text)
    return result


def _get_utc_offset(name: str | None, offset: int | None) -> int | None:
    if name is None or offset is not None:
        return offset
    if name not in _UTC_OFFSET_HOURS:
        raise ValueError(name)
    return _UTC_OFFSET_HOURS[name] * 3600
