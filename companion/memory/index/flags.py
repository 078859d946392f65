"""Query-independent bit flags of a segment. Changing them requires a new version in maintenance/derived_data.py."""

import re
from collections.abc import Sequence
from enum import IntEnum

FIRST_PERSON = frozenset(["i", "im", "ive", "my", "me", "we", "our"])
SECOND_PERSON = frozenset(["you", "your", "youre", "u", "ur"])
GREETING = re.compile(r"(?i:hey|hi|hello|good (?:morning|afternoon|evening)),? ([A-Z][a-z]+)\s*(?:[,.!]|$)")

_TIME_WORDS = """yesterday today tonight tomorrow ago last next recently week weeks weekend month months year years
since monday tuesday wednesday thursday friday saturday sunday"""
_TIME = frozenset(_TIME_WORDS.split())
_NAME = re.compile(r'[A-Z"“](?:(?<=["“])|(?<=[a-z] .)[a-z]{2})')
"""A quotation mark, or a capitalised word in mid-sentence. Starts with the rare character so `re` can skip to it."""


class SegmentFlag(IntEnum):
    IN_FIRST_PERSON = 1
    HAS_QUESTION = 2
    HAS_TIME = 4
    HAS_NAME = 8
    GREETS_BY_NAME = 16


def compute_flags(text: str, tokens: Sequence[str]) -> int:
    return (
        SegmentFlag.IN_FIRST_PERSON * (not FIRST_PERSON.isdisjoint(tokens))
        | SegmentFlag.HAS_QUESTION * ("?" in text or "？" in text)
        | SegmentFlag.HAS_TIME * (not _TIME.isdisjoint(tokens))
        | SegmentFlag.HAS_NAME * bool(_NAME.search(text))
        | SegmentFlag.GREETS_BY_NAME * bool(GREETING.match(text))
    )
