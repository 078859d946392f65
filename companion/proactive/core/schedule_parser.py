"""Parses when a reminder is due from English such as "tomorrow at 3" or "every weekday at 8am and 8pm"."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time, timedelta, tzinfo

from companion.core.patterns import lazy_compile
from companion.core.types.proactive import Frequency, Recurrence
from companion.memory.dates import Period, find_period
from companion.memory.dates.patterns import NUMBER_WORDS, WEEKDAY, WEEKDAY_PREFIXES
from companion.memory.dates.ranges import UNIT_STEPS
from companion.proactive.core.recurrence import get_next_occurrence

DEFAULT_TIME = time(9)
_MIN_DAY_LENGTH = timedelta(hours=23)
_DAY_PART_TIMES = {"morning": DEFAULT_TIME, "afternoon": time(15), "evening": time(18), "night": time(20)}
_WEEK_NUMBERS = {"first": 1, "second": 2, "third": 3, "fourth": 4, "last": -1}
_UNIT_ALIASES = {"daily": "day", "nightly": "day", "annually": "year"} | dict.fromkeys(_DAY_PART_TIMES, "day")

_COUNT = rf"[1-9]\d{{0,2}}|{'|'.join(NUMBER_WORDS)}"
_PART = "|".join(_DAY_PART_TIMES)
_DAY = rf"(?:{WEEKDAY}|week ?day|work(?:ing )?day|weekend|mon|tues?|wed|thu(?:rs?)?|fri|sat|sun)"
_MORE_DAYS = rf"(?:(?:,? and |, ?| ?[&/-] ?| to | through ){_DAY}s?\b)*"
_REPEAT = lazy_compile(
    rf"\b(?:(?:on )?(?:the |every )(?P<nth>{'|'.join(_WEEK_NUMBERS)}) (?:(?P<nth_day>{WEEKDAY})|day) of "
    r"(?:every|each|the) month"
    rf"|(?:(?:every|each) (?:single )?(?:(?P<count>other|{_COUNT}) )?|once an? )"
    rf"(?:(?P<days>{_DAY}s?\b{_MORE_DAYS})|(?P<unit>hour|day|week|fortnight|month|year|{_PART})s?)"
    rf"|(?:on )?(?P<plural_days>{_DAY}s\b(?<!tues)(?<!thurs){_MORE_DAYS})"
    r"|(?P<adverb>everyday|(?:hour|dai|night|week|fortnight|month|year|annual)ly)"
    # An adjective, as in "the weekly report", is no repetition.
    r"(?! +(?!(?:at|on|to|for|from|until|till|starting|about|that|in)\b)[a-z]))\b",
    re.IGNORECASE,
)
_REPEAT_HINT = lazy_compile(r"\b(?:every|each|twice|times an?|biweekly|quarterly)\b", re.IGNORECASE)
_END = lazy_compile(
    rf"\b(?:for (?:the next )?(?P<count>{_COUNT}) (?P<unit>day|week|month|year)s?\b|(?:until|till) (?P<date>.+?)"
    r"(?= at | to |$))",
    re.IGNORECASE,
)
_LONG_OFFSET = lazy_compile(rf"\bin (?P<count>{_COUNT}) (?P<unit>week|fortnight|month|year)s?\b", re.IGNORECASE)
_CLOCK = r"\d\d?(?:[:.]\d\d)?(?: ?[ap]\.?m\b\.?)?|noon|midday|midnight"
_CLOCK_LIST = lazy_compile(rf"\bat (?:{_CLOCK})(?:(?:,? and|,) (?:at )?(?:{_CLOCK})(?![\w:]))+", re.IGNORECASE)
_ONLY_CLOCK = lazy_compile(rf"\W*(?:at |for |until )?({_CLOCK})(?: o'?clock)?\W*", re.IGNORECASE)
_MONTH_DAY = lazy_compile(r"\b([12]?\d|3[01])(?<!\b0)(?:st|nd|rd|th)\b", re.IGNORECASE)
_DAY_PART = lazy_compile(rf"(?:\b|\bto)({_PART})(?:s|ly)?\b", re.IGNORECASE)


@dataclass(frozen=True)
class Schedule:
    due_at: datetime
    recurrence: Recurrence | None = None


def parse_schedules(text: str, now: datetime, zone: tzinfo) -> list[Schedule]:
    """Return one future schedule per time of day in `text`. Empty if it names none, or an unsupported repetition."""
    variants = [_ONLY_CLOCK.sub(r"at \1", text) if is_clock_time(text) else text]
    if clocks := _CLOCK_LIST.search(text):
        prefix, suffix = text[: clocks.start()], text[clocks.end() :]
        variants = [f"{prefix}at {clock}{suffix}" for clock in re.findall(_CLOCK, clocks[0], re.IGNORECASE)]
    schedules = (_parse_schedule(variant, now, zone) for variant in variants)
    return list(dict.fromkeys(schedule for schedule in schedules if schedule))


def move_schedule(current: Schedule, text: str, now: datetime, zone: tzinfo) -> Schedule | None:
    """Return `current` moved to the time in `text`. It keeps the day, time of day or rule that `text` omits."""
    local_due, rule = current.due_at.astimezone(zone), current.recurrence
    if clock := _ONLY_CLOCK.fullmatch(text):
        new_time = _resolve_clock(clock[1], local_due)
        if new_time and rule:
            return _start_recurrence(replace(rule, start=datetime.combine(rule.start, new_time)), now, zone)
        if new_time and (due_at := datetime.combine(local_due, new_time, zone).astimezone(UTC)) > now:
            return Schedule(due_at)
        text = f"at {clock[1]}"
    moved = _parse_schedule(text, now, zone, rule.start.time() if rule else local_due.time())
    return moved and Schedule(moved.due_at, moved.recurrence or rule)


def is_clock_time(text: str) -> bool:
    """Return whether `text` is only a time of day."""
    return bool(_ONLY_CLOCK.fullmatch(text))


def has_repetition(text: str) -> bool:
    return bool(_REPEAT.search(text) or _REPEAT_HINT.search(text))


def remove_schedule(text: str, now: datetime, zone: tzinfo) -> str:
    """Return `text` without its repetition, date and time expressions."""
    if repeat := _REPEAT.search(text):
        prefix = re.sub(r"(?:on )?the \d+\w\w of $", "", text[: repeat.start()])
        text = prefix + re.sub(rf"^ (?:{_PART})s?\b", "", _END.sub("", text[repeat.end() :]))
    text = _CLOCK_LIST.sub("", text)
    for _ in range(2):  # A date and a time of day may be apart.
        if period := find_period(text, now, zone, prefer_future=True):
            prefix = re.sub(r"\b(?:on|at|by|for|starting|from) $", "", text[: period.span[0]], flags=re.IGNORECASE)
            text = prefix + text[period.span[1] :]
    return " ".join(text.split())


def _parse_schedule(text: str, now: datetime, zone: tzinfo, default_time: time = DEFAULT_TIME) -> Schedule | None:
    if repeat := _REPEAT.search(text):
        return _parse_repeating(repeat, now, zone, default_time)
    if _REPEAT_HINT.search(text):
        return None
    text = _LONG_OFFSET.sub(lambda offset: f"{_add_duration(now.astimezone(zone), offset):%Y-%m-%d}", text)
    period = find_period(text, now, zone, prefer_future=True)
    if period is None or period.end <= now:
        return None
    due_at = period.start
    if period.end - period.start > timedelta(minutes=1):
        part_time = _find_day_part(text) if period.end - period.start < _MIN_DAY_LENGTH else None
        due_at = datetime.combine(due_at.astimezone(zone), part_time or default_time, zone).astimezone(UTC)
    return Schedule(due_at if due_at > now else min(now + timedelta(hours=1), period.end))


def _parse_repeating(repeat: re.Match[str], now: datetime, zone: tzinfo, default_time: time) -> Schedule | None:
    text, local_now = repeat.string, now.astimezone(zone).replace(tzinfo=None, second=0, microsecond=0)
    rest = f"{text[: repeat.start()]} {text[repeat.end() :]}"
    if _REPEAT_HINT.search(rest):
        return None
    until = None
    if end := _END.search(rest):
        until = _parse_end(end, now, zone)
        if until is None:
            return None
        rest = rest.replace(end[0], "")
    frequency, interval = _parse_frequency(repeat)
    weekdays = _parse_weekdays(repeat["days"] or repeat["plural_days"] or repeat["nth_day"] or "")
    time_of_day = _find_time_of_day(rest, text)
    first_day = local_now.date()
    if (period := find_period(rest, now, zone, prefer_future=True)) and not is_clock_time(rest[slice(*period.span)]):
        first_day = period.start.astimezone(zone).date()
    start = datetime.combine(first_day, time_of_day or default_time)
    rule = Recurrence(frequency=frequency, start=start, weekdays=weekdays, until=until)
    if frequency is Frequency.HOURLY and not time_of_day:
        rule = replace(rule, start=local_now + timedelta(hours=interval))
    elif repeat["nth"]:
        number = _WEEK_NUMBERS[repeat["nth"].lower()]
        rule = replace(rule, week_number=number) if weekdays else replace(rule, month_day=31 if number < 0 else number)
    elif frequency in (Frequency.MONTHLY, Frequency.YEARLY):
        ordinal = _MONTH_DAY.search(rest)
        rule = replace(rule, month_day=int(ordinal[1]) if ordinal else start.day)
        if ordinal and frequency is Frequency.MONTHLY and period and ordinal[0] in rest[slice(*period.span)]:
            rule = replace(rule, start=datetime.combine(local_now, start.time()))
    elif frequency is Frequency.WEEKLY and not weekdays:
        rule = replace(rule, weekdays=(start.weekday(),))
    # Count the interval from the first occurrence, not from today.
    if first_due := get_next_occurrence(rule, now, zone):
        start = datetime.combine(first_due.astimezone(zone), rule.start.time())
        start = rule.start if frequency is Frequency.HOURLY else start
        return _start_recurrence(replace(rule, start=start, interval=interval), now, zone)
    return None


def _start_recurrence(rule: Recurrence, now: datetime, zone: tzinfo) -> Schedule | None:
    due_at = get_next_occurrence(rule, now, zone)
    return Schedule(due_at, rule) if due_at else None


def _parse_frequency(repeat: re.Match[str]) -> tuple[Frequency, int]:
    count = (repeat["count"] or "1").lower()
    interval = 2 if count == "other" else _parse_count(count)
    unit = (repeat["unit"] or repeat["adverb"] or ("month" if repeat["nth"] else "week")).lower().removeprefix("every")
    unit = _UNIT_ALIASES.get(unit, unit.removesuffix("ly"))
    return (Frequency.WEEKLY, 2 * interval) if unit == "fortnight" else (Frequency(unit), interval)


def _parse_weekdays(text: str) -> tuple[int, ...]:
    weekdays: list[int] = []
    for separator, name in re.findall(rf"(-|to|through)? ?\b({_DAY})", text.lower()):
        if name[:3] not in WEEKDAY_PREFIXES:
            weekdays += range(5, 7) if name == "weekend" else range(5)
            continue
        weekday = WEEKDAY_PREFIXES.index(name[:3])
        first = weekdays[-1] if separator and weekdays else weekday
        weekdays += ((first + step) % 7 for step in range((weekday - first) % 7 + 1))
    return tuple(sorted(set(weekdays)))


def _parse_end(end: re.Match[str], now: datetime, zone: tzinfo) -> datetime | None:
    if end["unit"]:
        return _add_duration(now.astimezone(zone), end).replace(tzinfo=None)
    period = find_period(f"until {end['date']}", now, zone, prefer_future=True)
    return (period.end - timedelta(seconds=1)).astimezone(zone).replace(tzinfo=None) if period else None


def _add_duration(start: datetime, duration: re.Match[str]) -> datetime:
    return start + UNIT_STEPS[duration["unit"].lower()] * _parse_count(duration["count"])


def _parse_count(text: str) -> int:
    return NUMBER_WORDS.get(text.lower()) or int(text)


def _find_day_part(text: str) -> time | None:
    part = _DAY_PART.search(text)
    return _DAY_PART_TIMES[part[1].lower()] if part else None


def _find_time_of_day(text: str, day_part_text: str = "") -> time | None:
    """Return the clock time in `text`. A word such as "evening" in `day_part_text` disambiguates or replaces it."""
    part = _DAY_PART.search(day_part_text)
    period = _parse_on_fixed_day(f"{part[1] if part else ''}, {text}")
    if period and period.end - period.start == timedelta(minutes=1):
        return period.start.time()
    return _find_day_part(day_part_text)


def _parse_on_fixed_day(text: str) -> Period | None:
    return find_period(f"today {text}", datetime(2001, 1, 1, tzinfo=UTC), UTC, prefer_future=True)


def _resolve_clock(clock: str, previous: datetime) -> time | None:
    """Parse `clock`. Without am or pm, choose the reading that is nearer to `previous`."""
    parsed = _find_time_of_day(f"at {clock}")
    if parsed is None or not re.fullmatch(r"(?:[1-9]|1[0-2])(?:[:.]\d\d)?", clock):
        return parsed
    hours = parsed.hour % 12, parsed.hour % 12 + 12
    return parsed.replace(hour=min(hours, key=lambda hour: abs(hour - previous.hour)))
