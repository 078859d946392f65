"""Derives a detected memory's kind, importance, impact and time range from its labels and text."""

import re
from dataclasses import replace
from datetime import timedelta, tzinfo

from companion.core.patterns import lazy_compile
from companion.core.types.memories import MemoryKind, NewMemory
from companion.memory.dates import Period, find_period
from companion.memory.nlp.classifier import StatementLabel
from companion.memory.text.normalization import PETS, RELATIVES, normalize_text

DEFAULT_IMPORTANCE = 5
NOTE_IMPORTANCE = 4
ALLERGY_IMPORTANCE = 9
CRITICAL_IMPORTANCE = 7
"""Health facts, major events, standing instructions and identity facts have at least this importance."""
_IMPORTANCE = {
    StatementLabel.ALLERGY: ALLERGY_IMPORTANCE,
    StatementLabel.HEALTH: 8,
    StatementLabel.MAJOR: 8,
    StatementLabel.INSTRUCTION: 7,
    StatementLabel.IDENTITY: 7,
}
_IMPACT = {
    StatementLabel.DEATH: -9,
    StatementLabel.SETBACK: -8,
    StatementLabel.MILESTONE: 8,
    StatementLabel.DISTRESS: -4,
}

_HABIT = lazy_compile(r"\b(?:every|each|always|usually|whenever|often|birthday is|anniversary is|was born)\b")
_PAST_EVENT = lazy_compile(
    rf"(?:(?:i|we|(?:my|our) (?:{RELATIVES}|{PETS})s?)(?: have)? )?(?:(?:just|finally|recently) )?"
    r"(?:(?!used|lived|loved|hated|liked|studied|worked|majored|raised|married|based|scared|terrified|obsessed|played)"
    r"\w{2,}[^e\W]ed|died|got(?! an? | two | three )|went|bought|won|lost|broke|quit|sold|ran|met|took|paid|came)\b"
)
_DURATION_PREFIX = lazy_compile(
    r"\bfor (?:the next |another )?(?=(?:\w+ ){1,3}(?:hour|day|week|month)s?\b)", re.IGNORECASE
)


def infer_attributes(new: NewMemory, labels: frozenset[StatementLabel], zone: tzinfo) -> NewMemory:
    """Return `new` with the attributes that follow from `labels`, `new.text` and `new.said_at`."""
    text = normalize_text(new.text)
    importance, impact = get_importance_and_impact(labels)
    new = replace(
        new, kind=MemoryKind.FACT, importance=importance, impact=impact, safety=StatementLabel.SAFETY in labels
    )
    if StatementLabel.INSTRUCTION in labels or _HABIT.search(text):
        return new
    period = find_period(new.text, new.said_at, zone)
    has_since = " since " in text
    is_current = period is None or period.start <= new.said_at < period.end or has_since or " until " in text
    if StatementLabel.NOTE in labels and is_current:
        new = replace(new, kind=MemoryKind.NOTE, importance=NOTE_IMPORTANCE, transient=StatementLabel.MOMENT in labels)
        return new if new.transient else replace(new, lifetime=_infer_lifetime(new, period, zone))
    is_condition = StatementLabel.HEALTH in labels and not (period and period.start > new.said_at)
    if has_since or is_condition or not (period or _PAST_EVENT.match(text) or StatementLabel.DEATH in labels):
        return new
    starts_at, ends_at = (period.start, period.end) if period else (None, None)
    return replace(new, kind=MemoryKind.EVENT, starts_at=starts_at, ends_at=ends_at)


def get_importance_and_impact(labels: frozenset[StatementLabel]) -> tuple[int, int]:
    importance = max((_IMPORTANCE.get(label, DEFAULT_IMPORTANCE) for label in labels), default=DEFAULT_IMPORTANCE)
    return importance, max((_IMPACT.get(label, 0) for label in labels), key=abs, default=0)


def _infer_lifetime(new: NewMemory, period: Period | None, zone: tzinfo) -> timedelta | None:
    """Return the lifetime that `new.text` states, or None to use the default."""
    if duration_match := _DURATION_PREFIX.search(new.text):
        period = find_period("in " + new.text[duration_match.end() :], new.said_at, zone, prefer_future=True)
    elif period and period.end <= new.said_at and "since" not in new.text.lower():
        period = find_period(new.text, new.said_at, zone, prefer_future=True)
    return period.end - new.said_at if period and period.end > new.said_at else None
