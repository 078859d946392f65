"""Day periods, date field orders and date words of all locales, from the CLDR data that Babel ships."""

import pickle
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

HourRange = tuple[int, int]
"""Start and exclusive end. The end exceeds 24 for a period that spans midnight."""

_FORMAT_KEYS = ("date_formats", "time_formats", "datetime_formats")
_USED_KEYS = ("day_period_rules", "day_periods", "months", *_FORMAT_KEYS)
_FIXED_PERIODS = {"am": (0, 12), "pm": (12, 24), "midnight": (0, 1), "noon": (12, 13)}
_RETIRED_PERIODS = {"傍晚": (17, 19), "半夜": (0, 3)}
"""Older Android releases write these labels, which CLDR has since dropped."""
_AT_TIME_WORDS = ("at", "um", "à", "às", "alas", "alle", "om", "kl", "klo", "o", "в", "о", "pukul", "lúc")
"""The literals of CLDR's "atTime" patterns, which Babel omits."""


@dataclass
class _LocaleIndex:
    periods: defaultdict[str, defaultdict[str, list[HourRange]]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(list))
    )
    """Hour ranges by label, then by language."""
    literals: set[str] = field(default_factory=lambda: set(_AT_TIME_WORDS))
    months: defaultdict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    year_first_patterns: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """Short date patterns that start with a two-digit year, by language."""
    major_languages: set[str] = field(default_factory=set)
    """The languages for which CLDR has rules beyond AM and PM. They decide a label that others share."""


@lru_cache(maxsize=1024)
def normalize_label(text: str) -> str:
    """Keep only the letters and combining marks of `text`, case-folded."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return "".join(character for character in folded if unicodedata.category(character)[0] in "LM")


def is_date_literal(label: str) -> bool:
    """Return whether `label` is fixed text of a date or time pattern, such as the Finnish "klo"."""
    return label in _load_index().literals


def get_label_languages(label: str) -> set[str]:
    """Return the languages in which `label` is a day period."""
    return set(_load_index().periods.get(label, ()))


def resolve_hours(label: str, hour: int, languages: Collection[str] = ()) -> set[int]:
    """Return the 24-hour readings of `hour` in day period `label`, preferring the rules of `languages`."""
    if label in ("am", "pm"):
        return {hour % 12 + (12 if label == "pm" else 0)}
    index = _load_index()
    ranges_by_language = index.periods[label]
    candidates = ranges_by_language.keys() & set(languages) or set(ranges_by_language)
    candidates = candidates & index.major_languages or candidates
    votes = Counter(_resolve_hour(hour % 12, ranges_by_language[language]) for language in candidates)
    return {reading for reading, count in votes.items() if count == max(votes.values())}


def find_month(label: str) -> int | None:
    """Return the number of the month named `label`, or None if it is unknown or languages disagree."""
    numbers = _load_index().months.get(label, set())
    return next(iter(numbers)) if len(numbers) == 1 else None


def find_year_first_languages(dates: Collection[str]) -> set[str]:
    """Return the languages whose short date pattern starts with the year and matches all `dates`."""
    return {
        language
        for language, patterns in _load_index().year_first_patterns.items()
        if any(all(_matches_pattern(date, pattern) for date in dates) for pattern in patterns)
    }


def _matches_pattern(date: str, pattern: str) -> bool:
    ascii_date = re.sub(r"\d", lambda digit: str(int(digit[0])), date)
    fields = {"yy": r"\d\d", "MM": r"\d\d", "dd": r"\d\d", "M": r"[1-9]\d?", "d": r"[1-9]\d?"}
    expression = re.sub("yy|MM?|dd?|.", lambda token: fields.get(token[0], re.escape(token[0])), pattern.rstrip("."))
    return bool(re.fullmatch(expression, ascii_date))


def _resolve_hour(hour: int, ranges: Iterable[HourRange]) -> int:
    def get_distance(candidate: int, start: int, end: int) -> float:
        if (candidate - start) % 24 < end - start:
            return 0
        if end - start > 1 and start // 12 == (end - 1) // 12:
            # Older CLDR releases used such labels for a whole half of the day.
            return 0.5 if candidate // 12 == start // 12 else 24
        return min((start - candidate) % 24, (candidate - end + 1) % 24)

    return min((get_distance(candidate, *span), candidate) for span in ranges for candidate in (hour, hour + 12))[1]


def iter_locale_data() -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each locale's identifier and the part of its data that is used, which is all that the bundle holds."""
    from babel import localedata

    for identifier in sorted(localedata.locale_identifiers()):
        # `localedata.load` would keep every locale in memory until the process exits.
        with open(localedata.resolve_locale_filename(identifier), "rb") as file:  # noqa: PTH123
            data = pickle.load(file)
        yield identifier, {key: data[key] for key in _USED_KEYS if key in data}


@cache
def _load_index() -> _LocaleIndex:
    index, rules_by_language = _LocaleIndex(), dict[str, Any]()
    for identifier, data in iter_locale_data():
        language = identifier.partition("_")[0]
        rules = rules_by_language.setdefault(language, data.get("day_period_rules", {}).get(None, {}))
        for period, label in _iter_names(data.get("day_periods")):
            index.periods[label][language] += _get_hour_ranges(period, rules)
        for number, label in _iter_names(data.get("months")):
            index.months[label].add(number)
        for kind in _FORMAT_KEYS:
            for pattern in map(str, data.get(kind, {}).values()):
                index.literals.update(map(normalize_label, re.findall(r"'[^']*'|[^\0-\x7f]+", pattern)))
        if re.match(r"yy[^y]+M+[^M]+d", pattern := str(data.get("date_formats", {}).get("short"))):
            index.year_first_patterns[language].add(pattern)
    index.major_languages = {language for language, rules in rules_by_language.items() if set(rules) - {"am", "pm"}}
    for label, hours in _RETIRED_PERIODS.items():
        index.periods[label]["zh"].append(hours)
    for ranges_by_language in index.periods.values():
        for language in [language for language, ranges in ranges_by_language.items() if not ranges]:
            del ranges_by_language[language]
    return index


def _iter_names(contexts: Mapping[str, Any] | None) -> Iterable[tuple[Any, str]]:
    """Yield (key, normalized name) for all contexts and widths. Aliases repeat other entries and are skipped."""
    for widths in (contexts or {}).values():
        for names in widths.values() if isinstance(widths, dict) else ():
            for key, name in names.items() if isinstance(names, dict) else ():
                if isinstance(name, str) and (label := normalize_label(name)):
                    yield key, label


def _get_hour_ranges(period: str, rules: Mapping[str, Any]) -> list[HourRange]:
    if period in _FIXED_PERIODS:
        return [_FIXED_PERIODS[period]]
    bounds = [(rule["from"] // 3600, rule["before"] // 3600) for rule in rules.get(period, ()) if "from" in rule]
    return [(start, end if end > start else end + 24) for start, end in bounds]
