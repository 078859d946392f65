"""Parses reminder requests such as "remind me on Friday at 9 to call Mum"."""

import re
from dataclasses import dataclass
from datetime import datetime, tzinfo

from companion.core.patterns import lazy_compile
from companion.memory.dates import find_period
from companion.proactive.core.schedule_parser import (
    Schedule,
    has_repetition,
    is_clock_time,
    parse_schedules,
    remove_schedule,
)

REQUEST_PATTERN = lazy_compile(
    r"(?:^|[,;] ?|\b(?:please|pls|oh|and|also|hey|just|so|ok(?:ay)?|(?:can|could|will|would) (?:you|u)|[ap]m|\d+"
    r"|(?:want|need|like) you to|(?:remember|forget) to|\w+day|tomorrow|tonight|minutes|hours?) )"
    r"(?P<verb>remind me|(?:set|add|create|make) (?:me |up )?an? (?P<adverb>\w+ly )?reminder)\b",
    re.IGNORECASE,
)
SUBJECT_MARKER = lazy_compile(
    r"\b(?:(?=(?:not|never) to\b)|(?<!day )(?<!quarter )to|(?<=day )to(?! \w+day\b)|that|about"
    r"|of(?! (?:every|each|the) month)(?<!\d\w\w of))\b(?! \d)|:(?!\d)",
    re.IGNORECASE,
)
_QUESTION = lazy_compile(
    r"\W*(?:about |of |again,? (?:\w+,? )?)?(?:what|where|who|why|how|which|when(?! i\b))\b", re.IGNORECASE
)
_TRAILING_CLOCK = lazy_compile(r"\bat \d\d?(?:[:.]\d\d)? ?(?:[ap]\.?m\.?)?\W*$", re.IGNORECASE)
_TRAILING_COURTESY = lazy_compile(r"(?:[\s,]+(?:please|pls|thanks|thank you|ok(?:ay)?))*[\s,.!?]*$", re.IGNORECASE)


@dataclass(frozen=True)
class ReminderRequest:
    start: int
    """The offset in the sentence at which the request begins."""
    subject: str
    """What to be reminded of. Empty if the request doesn't say."""
    schedules: list[Schedule]
    """Empty if the time is missing or unclear."""


def parse_reminder_request(sentence: str, now: datetime, zone: tzinfo) -> ReminderRequest | None:
    match = REQUEST_PATTERN.search(sentence)
    if not match or _QUESTION.match(sentence, match.end()):
        return None
    prefix, suffix = sentence[: match.start("verb")], _TRAILING_COURTESY.sub("", sentence[match.end() :])
    marker = SUBJECT_MARKER.search(suffix)
    clause, subject = (suffix[: marker.start()], suffix[marker.end() :]) if marker else (suffix, "")
    # A prefix that says more than a time is a statement: "My exam is on Friday, remind me tomorrow to revise".
    is_statement = len(remove_schedule(prefix, now, zone).split()) > 3
    clause = f"{match['adverb'] + ', ' if match['adverb'] else ''}{'' if is_statement else prefix} {clause}"
    # Prefer a time before the subject: "at 5 to book a table for Friday" is due at 5, not on Friday.
    schedules = parse_schedules(clause, now, zone)
    if _continues_schedule(clause, subject, now, zone) or not (schedules or has_repetition(clause)):
        schedules = parse_schedules(f"{clause}, {subject}", now, zone)
        subject = remove_schedule(subject, now, zone) if schedules else subject
    if not schedules and marker and marker[0].lower() in ("of", "about"):
        period = find_period(subject, now, zone, prefer_future=True)
        if marker[0].lower() == "of" or (period and period.end <= now):
            return None  # A question about the past: "remind me of her name".
    has_own_prefix = len(remove_schedule(sentence[: match.start()], now, zone).split()) > 1
    return ReminderRequest(match.start() if has_own_prefix else 0, subject.strip(" ,"), schedules)


def _continues_schedule(clause: str, subject: str, now: datetime, zone: tzinfo) -> bool:
    """Return whether `subject` supplies the repetition or time of day that `clause` lacks."""
    if is_clock_time(clause):
        return has_repetition(subject)
    period = find_period(clause, now, zone, prefer_future=True)
    has_clock = period is not None and (period.end - period.start).total_seconds() <= 60
    return not has_clock and bool(_TRAILING_CLOCK.search(subject))
