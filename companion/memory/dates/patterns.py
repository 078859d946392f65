"""Regular expressions for date expressions, each registered with its parser."""

import re
from calendar import monthrange
from collections.abc import Callable
from datetime import UTC, timedelta

from dateutil.relativedelta import relativedelta

from companion.core.patterns import lazy_compile
from companion.memory.dates.ranges import DAY, UNIT_STEPS, DateContext, DateRange, get_unit_range
from companion.memory.dates.zones import is_month_first, is_southern

DateParser = Callable[[re.Match[str], DateContext], DateRange | None]
DATE_PATTERNS: list[tuple[re.Pattern[str], DateParser]] = []
"""A parser may raise ValueError or OverflowError for a nonexistent date."""

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
WEEKDAY_PREFIXES = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
_HOLIDAYS = {"christmas": (12, 25), "xmas": (12, 25), "halloween": (10, 31), "valentine": (2, 14), "new year": (1, 1)}
_ORDINALS = ("first", "second", "third", "fourth", "1st", "2nd", "3rd", "4th")
_NUMBERS = "one two three four five six seven eight nine ten eleven twelve"
NUMBER_WORDS = {word: number for number, word in enumerate(_NUMBERS.split(), 1)} | {
    "a": 1, "an": 1, "fifteen": 15, "twenty": 20, "thirty": 30, "forty": 40, "forty-five": 45, "fifty": 50,
}  # fmt: skip
_APPROXIMATE_COUNTS = {"couple": (2, 3), "few": (2, 5), "several": (3, 7)}

MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    "|nov(?:ember)?|dec(?:ember)?"
)
WEEKDAY = "(?:mon|tues|wednes|thurs|fri|satur|sun)day"
SHORT_WEEKDAY = "mon|tues?|weds?|thu(?:rs?)?|fri|sat|sun"
SEASON = "|".join(_SEASONS)
_YEAR = r"(?:19|20)\d\d"
_QUALIFIER = "this past|this coming|last|past|previous|next|coming|this"
_COUNT = rf"\d{{1,4}}(?:\.5)?|(?:an? )?(?:couple(?: of)?|few)|several|half an?|{'|'.join(NUMBER_WORDS)}"
_UNIT = "min(?:ute)?|hour|hr|day|night|weekend|week|fortnight|month|year|yr|decade"
_SHORT_UNITS = {"min": "minute", "m": "minute", "hr": "hour", "h": "hour", "yr": "year"}
_OF_YEAR = rf"(?:,? (?:of )?(?P<year>{_YEAR}|(?:last|this|next) year))?"
_PREPOSITION = "in|since|during|until|till|by|from|before|after|around|through|throughout"
_QUANTITY_UNITS = "words|steps|people|dollars|euros|pounds|calories|miles|km|meters|metres|pieces|times"
_NOT_A_QUANTITY = rf"(?![.,:/]\d|\s?[%$€£]| (?:{_QUANTITY_UNITS})\b)"
_POSSIBLE_NAME = lazy_compile(r"(?:from|by) (?:jan|april|may|june)\b(?!,? (?:\d|to|until|last|next))", re.IGNORECASE)
_FOLLOWING_NOUN = lazy_compile(r" (?!(?:at|and|or|but|so|to|for|in|on|i|we|is|was|when|with|from|the)\b)[a-z]")


def _add_pattern(pattern: str) -> Callable[[DateParser], DateParser]:
    def register_parser(parser: DateParser) -> DateParser:
        DATE_PATTERNS.append((lazy_compile(rf"(?<![\w$€£#])(?:{pattern})(?!\w)", re.IGNORECASE | re.ASCII), parser))
        return parser

    return register_parser


def _get_group(match: re.Match[str], name: str) -> str:
    return (match[name] or "").lower()


def _parse_month(match: re.Match[str]) -> int:
    return _MONTHS.index(_get_group(match, "month")[:3]) + 1


def _parse_season_start(match: re.Match[str], context: DateContext) -> int:
    northern_month = _SEASONS[_get_group(match, "season")]
    return (northern_month + 5) % 12 + 1 if is_southern(context.now.tzinfo) else northern_month


def _parse_year(match: re.Match[str], context: DateContext) -> int | None:
    text = _get_group(match, "year")
    if text.endswith("year"):
        return context.now.year + {"last": -1, "this": 0, "next": 1}[text[:4]]
    return int(text) if text else None


def _resolve_year(match: re.Match[str], context: DateContext, get_range: Callable[[int], DateRange]) -> DateRange:
    if year := _parse_year(match, context):
        return get_range(year)
    return context.select_range(map(get_range, context.list_years()), _get_group(match, "which"))


def _parse_count(text: str) -> tuple[float, float]:
    """Return the minimum and maximum value of the count expression `text`."""
    if bounds := next((_APPROXIMATE_COUNTS[word] for word in text.split() if word in _APPROXIMATE_COUNTS), None):
        return bounds
    count = 0.5 if text.startswith("half") else NUMBER_WORDS.get(text) or float(text)
    return count, count


@_add_pattern(r"(?:the )?day (?:before yesterday|after tomorrow)|yesterday|today|tomorrow|tmrw?|tomoz")
def _parse_relative_day(match: re.Match[str], context: DateContext) -> DateRange:
    text = match[0].lower()
    days = 0 if text == "today" else -1 if text.endswith("yesterday") else 1
    return get_unit_range(context.now + days * (2 if " " in text else 1) * DAY, "day")


@_add_pattern(r"the other (?:day|night)")
def _parse_other_day(match: re.Match[str], context: DateContext) -> DateRange:
    today = get_unit_range(context.now, "day").start
    return DateRange(today - 7 * DAY, today)


@_add_pattern(
    rf"(?:(?P<which>{_QUALIFIER}|on|by|until) )?(?P<day>{WEEKDAY}|{SHORT_WEEKDAY})(?: (?P<week>last|this|next) week)?"
)
def _parse_weekday(match: re.Match[str], context: DateContext) -> DateRange | None:
    name, qualifier = _get_group(match, "day"), _get_group(match, "which")
    if not name.endswith("day") and name not in ("tues", "thurs", "fri"):
        has_time = re.match(r" (?:at )?\d", match.string[match.end() :])
        is_homonym = name in ("sat", "sun", "wed", "mon") and _FOLLOWING_NOUN.match(match.string, match.end())
        needs_time = not qualifier or (name in ("sat", "sun") and qualifier == "this")
        if is_homonym or (needs_time and not has_time):
            return None
    day = get_unit_range(context.now, "week").start + WEEKDAY_PREFIXES.index(name[:3]) * DAY
    if week := _get_group(match, "week"):
        return get_unit_range(day + {"last": -7, "this": 0, "next": 7}[week] * DAY, "day")
    days = [get_unit_range(day + weeks * 7 * DAY, "day") for weeks in (-1, 0, 1)]
    # A bare weekday never means the current day, which would be called "today".
    default = "next" if context.prefer_future else "last"
    return context.select_range(days, default if qualifier in ("", "on", "by", "until") else qualifier)


@_add_pattern(r"(?P<which>last|this|next|this coming|this past) (?P<unit>weekend|week|month|year)(?! of\b)")
def _parse_adjacent_unit(match: re.Match[str], context: DateContext) -> DateRange:
    unit, qualifier = _get_group(match, "unit"), _get_group(match, "which")
    if qualifier == "this" and (unit != "weekend" or context.now.weekday() > 1):
        return get_unit_range(context.now, unit)
    ranges = (get_unit_range(context.now + UNIT_STEPS[unit] * step, unit) for step in (-1, 0, 1))
    return context.select_range(ranges, qualifier)


@_add_pattern(r"(?:over|at|on|for|during) the weekend")
def _parse_weekend(match: re.Match[str], context: DateContext) -> DateRange:
    return context.select_range(get_unit_range(context.now + step * 7 * DAY, "weekend") for step in (-1, 0, 1))


@_add_pattern(r"the (?P<unit>weekend|week|month|year) (?:before last|(?P<after>after next))")
def _parse_two_units_away(match: re.Match[str], context: DateContext) -> DateRange:
    unit = _get_group(match, "unit")
    return get_unit_range(context.now + UNIT_STEPS[unit] * (2 if match["after"] else -2), unit)


@_add_pattern(rf"(?:(?:in |over )?the )?(?P<which>last|past|next) (?P<count>{_COUNT}) (?P<unit>{_UNIT})s")
@_add_pattern(r"(?:the (?P<which>past|last(?! \w+ of\b))) (?P<count>)(?P<unit>week|fortnight|month|year|hour)")
def _parse_rolling_window(match: re.Match[str], context: DateContext) -> DateRange:
    sign = 1 if _get_group(match, "which") == "next" else -1
    _, max_count = _parse_count(_get_group(match, "count") or "1")
    start, end = _shift_by(context, _get_group(match, "unit"), sign * max_count)
    present = get_unit_range(context.now, "day") if end - start > DAY / 2 else DateRange(context.now, context.now)
    return DateRange(min(present.start, start), max(present.end, end))


@_add_pattern(rf"(?P<count>{_COUNT}) (?P<unit>{_UNIT})s? (?:ago|back|(?P<ahead>from (?:now|today)))")
@_add_pattern(
    rf"(?P<ahead>in) (?:about |like |just )?(?P<count>{_COUNT}) ?(?P<unit>{_UNIT}|(?<=\d)[hm])s?"
    r"(?P<more> and a half| (?:and )?\d\d? ?min(?:ute)?s?)?"
)
def _parse_offset(match: re.Match[str], context: DateContext) -> DateRange | None:
    if match[0].lower().startswith("in ") and not context.prefer_future:
        return None  # "I read it in two days" is a duration.
    unit, sign = _get_group(match, "unit"), 1 if match["ahead"] else -1
    suffix = (match.groupdict().get("more") or "").lower()
    fraction = 0.5 if "half" in suffix else int(re.sub(r"\D", "", suffix) or 0) / 60
    bounds = [_shift_by(context, unit, sign * (count + fraction)) for count in _parse_count(_get_group(match, "count"))]
    return DateRange(min(bound.start for bound in bounds), max(bound.end for bound in bounds))


def _shift_by(context: DateContext, unit: str, count: float) -> DateRange:
    unit = _SHORT_UNITS.get(unit, unit)
    if unit in ("minute", "hour"):
        # Add in UTC so that a DST transition does not change the duration.
        moment = context.now.astimezone(UTC) + timedelta(**{f"{unit}s": count})
        return DateRange(moment, moment + timedelta(minutes=1))
    if count % 1:
        unit_length = context.now + UNIT_STEPS[unit] - context.now
        return get_unit_range(context.now + unit_length * count, "month" if unit in ("year", "decade") else "day")
    return get_unit_range(context.now + UNIT_STEPS[unit] * int(count), unit)


@_add_pattern(rf"(?P<count>{_COUNT}) (?P<season>{SEASON})s ago")
def _parse_seasons_ago(match: re.Match[str], context: DateContext) -> DateRange:
    first_month = _parse_season_start(match, context)
    seasons = (context.get_month_range(year, first_month, 3) for year in context.list_years())
    last_season = context.select_range(seasons, "last")
    min_offset, max_offset = (relativedelta(years=int(count) - 1) for count in _parse_count(_get_group(match, "count")))
    return DateRange(last_season.start - max_offset, last_season.end - min_offset)


@_add_pattern(
    rf"(?:(?P<which>{_QUALIFIER})|(?:{_PREPOSITION}|over)(?: the)?|(?=\w+ (?:of )?{_YEAR}))"
    rf" ?(?P<season>{SEASON}){_OF_YEAR}(?! of\b| rolls?\b)"
)
def _parse_season(match: re.Match[str], context: DateContext) -> DateRange:
    first_month = _parse_season_start(match, context)
    return _resolve_year(match, context, lambda year: context.get_month_range(year, first_month, 3))


@_add_pattern(
    rf"(?:(?P<which>{_QUALIFIER})|{_PREPOSITION}|(?:the )?(?P<part>early|mid|late|(?:start|beginning|middle|end) of)"
    rf"|(?:the )?(?P<nth>{'|'.join(_ORDINALS)}|last) (?P<unit>week|weekend) (?:of|in)"
    rf"|(?=\w+,? (?:of )?(?:{_YEAR}|(?:last|this|next) year)))[ -]?(?P<month>{MONTH}){_OF_YEAR}(?!['’]s)"
)
def _parse_month_name(match: re.Match[str], context: DateContext) -> DateRange | None:
    name, part, nth = _get_group(match, "month"), _get_group(match, "part"), _get_group(match, "nth")
    if name in ("may", "march") and _get_group(match, "which") == "this" and match["month"].islower():
        if _FOLLOWING_NOUN.match(match.string, match.end()):
            return None  # "This may hurt."
    elif _POSSIBLE_NAME.match(match.string, match.start()):
        return None
    start, end = _resolve_year(match, context, lambda year: context.get_month_range(year, _parse_month(match)))
    if nth:
        week_start = end - 7 * DAY if nth == "last" else start + 7 * DAY * (_ORDINALS.index(nth) % 4)
        if _get_group(match, "unit") == "week":
            return DateRange(week_start, week_start + 7 * DAY)
        return get_unit_range(week_start + (week_start.weekday() == 6) * DAY, "weekend")
    if part.startswith(("early", "start", "beginning")):
        return DateRange(start, start + 10 * DAY)
    if part.startswith("mid"):
        return DateRange(start + 10 * DAY, start + 20 * DAY)
    return DateRange(start + 20 * DAY if part else start, end)


_NAMED_DAY = rf"(?:(?:{WEEKDAY}|{SHORT_WEEKDAY}),? )?(?:the )?"


@_add_pattern(rf"{_NAMED_DAY}(?<![.:,]\B)(?P<day>\d\d?)(?P<th>st|nd|rd|th)?\.? (?:of )?(?P<month>{MONTH}){_OF_YEAR}")
@_add_pattern(
    rf"{_NAMED_DAY}(?P<month>{MONTH})\.? (?:the )?(?P<day>\d\d?)(?P<th>st|nd|rd|th)?{_NOT_A_QUANTITY}{_OF_YEAR}"
)
def _parse_day_and_month(match: re.Match[str], context: DateContext) -> DateRange | None:
    is_ambiguous = match["month"] in ("may", "march", "mar") and not (match["year"] or match["th"])
    if is_ambiguous and _FOLLOWING_NOUN.match(match.string, match.end()):
        return None  # "Those 2 may work."
    month, day = _parse_month(match), int(match["day"])
    if year := _parse_year(match, context):
        return context.get_day_range(year, month, day)
    years = [year for year in context.list_years() if day <= monthrange(year, month)[1]]
    return context.select_range(context.get_day_range(year, month, day) for year in years) if years else None


@_add_pattern(r"(?:on|by|until|for) the (?P<day>[12]?\d|3[01])(?:st|nd|rd|th)")
def _parse_ordinal_day(match: re.Match[str], context: DateContext) -> DateRange | None:
    if _FOLLOWING_NOUN.match(match.string, match.end()):
        return None  # "On the 3rd floor."
    number, months = int(match["day"]), (context.now + relativedelta(months=step) for step in range(-2, 3))
    return context.select_range(
        context.get_day_range(m.year, m.month, number) for m in months if number <= monthrange(m.year, m.month)[1]
    )


@_add_pattern(rf"(?<![./-])(?P<year>{_YEAR})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)(?![./-]\d)")
@_add_pattern(rf"(?P<year>{_YEAR})年(?P<month>\d\d?)月(?:(?P<day>\d\d?)[日号])?")
def _parse_year_first(match: re.Match[str], context: DateContext) -> DateRange:
    year, month, day = int(match["year"]), int(match["month"]), match["day"]
    return context.get_day_range(year, month, int(day)) if day else context.get_month_range(year, month)


@_add_pattern(rf"(?<![./-])(?P<a>\d\d?)(?P<mark>[-/.])(?P<b>\d\d?)(?P=mark)(?P<year>{_YEAR}|(?<=/)\d\d)(?![./-]\d)")
def _parse_year_last(match: re.Match[str], context: DateContext) -> DateRange:
    day, month, year = int(match["a"]), int(match["b"]), int(match["year"])
    if month > 12 or (day <= 12 and match["mark"] != "." and is_month_first(context.now.tzinfo)):
        day, month = month, day
    if year < 100:
        year += 2000 if year <= context.now.year % 100 + 10 else 1900
    return context.get_day_range(year, month, day)


@_add_pattern(
    rf"(?:in|since|during|throughout|until|(?:early|late|mid|end of|start of))[ -](?P<year>{_YEAR}){_NOT_A_QUANTITY}"
)
def _parse_year_number(match: re.Match[str], context: DateContext) -> DateRange:
    return context.get_month_range(int(match["year"]), 1, 12)


@_add_pattern(
    rf"(?:(?P<which>{_QUALIFIER})|on|at|for|over|since) (?P<feast>{'|'.join(_HOLIDAYS)})"
    rf"(?:['’]?s)?(?: day| (?P<eve>eve))?{_OF_YEAR}"
)
def _parse_holiday(match: re.Match[str], context: DateContext) -> DateRange:
    month, day = _HOLIDAYS[_get_group(match, "feast")]
    offset = bool(match["eve"]) * DAY
    return _resolve_year(
        match, context, lambda year: get_unit_range(context.get_day_range(year, month, day).start - offset, "day")
    )
