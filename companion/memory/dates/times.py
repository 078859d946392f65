"""Parsing of times of day."""

import re
from dataclasses import dataclass
from datetime import timedelta

from companion.core.patterns import lazy_compile
from companion.memory.dates.patterns import NUMBER_WORDS
from companion.memory.dates.ranges import DAY, DateContext, DateRange, get_unit_range

_DAY_PART_HOURS = {"morning": (6, 12), "afternoon": (12, 18), "evening": (18, 24), "night": (18, 30)}
_HOUR = "|".join(word for word, number in NUMBER_WORDS.items() if number <= 12 and len(word) > 2)
_CLOCK_TIME = lazy_compile(
    rf"""(?<![\w:.$€£])(?P<at>(?:at|by|around|until)\ (?:about\ |around\ )?|@\ ?)?
    (?:(?P<named>noon|midday|midnight)
      |(?:(?P<fraction>half\ past|quarter\ past|quarter\ to)\ )?(?P<hour>[01]?\d|2[0-3]|{_HOUR})
       (?:(?P<mark>[:.h])(?P<minute>[0-5]\d))?(?:\ ?(?P<half>[ap])\.?m\b|\ (?P<sharp>o['’]?clock))?)
    (?![\w%/-]|[.,:]\d)""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_DAY_PART = lazy_compile(
    r"\b(?:(?P<today>this (?=morning|afternoon|evening)|to(?=night))|(?P<last>last (?=night))|in the |at )?"
    r"(?P<part>morning|afternoon|evening|night)\b",
    re.IGNORECASE | re.ASCII,
)
_BARE_HOUR_SUFFIX = lazy_compile(
    r"\s*(?:$|[^\w\s]|(?:to|on|in|and|or|so|but|for|with|about|that|if|please|sharp|then|i|we|this|next|last|today"
    r"|tonight|tomorrow|yesterday|every|\w+day)\b)",
    re.IGNORECASE,
)
_EARLIEST_BARE_MORNING_HOUR = 7


@dataclass(frozen=True)
class TimeOfDay:
    clock_match: re.Match[str] | None
    part_match: re.Match[str] | None

    @classmethod
    def from_text(cls, text: str, date_span: tuple[int, int] | None) -> "TimeOfDay":
        """Parse the time of day in `text`. `date_span` holds the offsets of its date expression, if any."""
        clock_matches = (match for match in _CLOCK_TIME.finditer(text) if _is_time_expression(match, date_span))
        clock = next(clock_matches, None)
        boundaries = [end for span in (date_span, clock and clock.span()) if span for end in (span[1], span[0] - 1)]
        part_matches = (
            match
            for match in _DAY_PART.finditer(text)
            if (not date_span and (match["today"] or match["last"]))
            or match.start() - 1 in boundaries
            or match.end() in boundaries
        )
        return cls(clock, next(part_matches, None))

    @property
    def spans(self) -> list[tuple[int, int]]:
        return [match.span() for match in (self.clock_match, self.part_match) if match]

    def apply_to_day(self, day: DateRange) -> DateRange:
        if self.clock_match:
            return _get_minute_range(day, self._list_candidate_hours(self.clock_match)[0])
        if self.part_match:
            hours = _DAY_PART_HOURS[self.part_match["part"].lower()]
            return DateRange(*(day.start + timedelta(hours=hour) for hour in hours))
        return day

    def resolve_nearest(self, context: DateContext) -> DateRange | None:
        """Resolve a time without a date to the occurrence nearest to `context.now`."""
        today = get_unit_range(context.now, "day")
        if self.part_match and (self.part_match["last"] or self.part_match["today"]):
            return self.apply_to_day(get_unit_range(today.start - DAY, "day") if self.part_match["last"] else today)
        if not self.clock_match or not (
            context.prefer_future or self.part_match or re.search(r"[:m]|clock", self.clock_match[0].lower())
        ):
            return None  # "I started piano at 7" is an age.
        days = [get_unit_range(today.start + step * DAY, "day") for step in (-2, -1, 0, 1)]
        hours = self._list_candidate_hours(self.clock_match)
        nearest = context.select_range(sorted(_get_minute_range(day, hour) for day in days for hour in hours))
        is_today = nearest.start.date() == today.start.date()
        return nearest if is_today else context.select_range(map(self.apply_to_day, days))

    def _list_candidate_hours(self, clock: re.Match[str]) -> list[float]:
        """Return the possible values of `clock` in hours after midnight, most likely first."""
        if clock["named"]:
            return [24 if clock["named"].lower() == "midnight" else 12]
        hour = NUMBER_WORDS.get(clock["hour"].lower()) or int(clock["hour"])
        fraction = {"half past": 0.5, "quarter past": 0.25, "quarter to": -0.25}.get((clock["fraction"] or "").lower())
        hour_fraction = fraction or int(clock["minute"] or 0) / 60
        meridiem, part = (clock["half"] or "").lower(), self.part_match["part"].lower() if self.part_match else ""
        if hour > 12 or (clock["hour"].startswith("0") and not meridiem):
            hours = [hour]
        elif part == "night" and (hour % 12 < 5 or meridiem == "a"):
            hours = [hour % 12 + (12 if meridiem == "p" else 24)]
        elif meridiem or part:
            hours = [hour % 12 + (0 if (meridiem or part) in ("a", "morning") else 12)]
        else:
            hours = sorted([hour % 12, hour % 12 + 12], reverse=not _EARLIEST_BARE_MORNING_HOUR <= hour < 12)
        return [candidate + hour_fraction for candidate in hours]


def _get_minute_range(day: DateRange, hours: float) -> DateRange:
    start = day.start + timedelta(minutes=round(hours * 60))
    return DateRange(start, start + timedelta(minutes=1))


def _is_time_expression(clock: re.Match[str], date_span: tuple[int, int] | None) -> bool:
    if date_span and clock.start() < date_span[1] and date_span[0] < clock.end():
        return False
    if clock["half"] or clock["sharp"] or clock["fraction"]:
        return True
    if clock["named"] or clock["mark"] in (":", "h"):
        return bool(clock["at"] or date_span)
    return bool(clock["at"] and _BARE_HOUR_SUFFIX.match(clock.string, clock.end()))
