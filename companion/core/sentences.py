"""Sentence boundary detection."""

import re

_TERMINATOR = re.compile(
    r"""[\r\n\u2028\u2029]+
      | [。！？]+[」』”）]*
      | (?<![.!?…])[.!?…؟।]++["'”’)\]*_]*+(?=\s)""",
    re.VERBOSE,
)
_ABBREVIATION = re.compile(r"(?<![\w'’])(?:(?i:mrs?|ms|dr|prof|st|mt|vs|approx|e\.g|i\.e)|[A-HJ-Z])$")
_AMBIGUOUS_ABBREVIATION = re.compile(
    r"\b(?:[ap]\.m|etc|jr|sr|inc|ltd|u\.[sk]|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)$", re.IGNORECASE
)
_NEXT_CHARACTER = re.compile(r"\s*(\S?)")
_LOOKBEHIND_LENGTH = 8


def find_sentence_spans(text: str) -> list[tuple[int, int]]:
    """Return each sentence's (start, end), excluding outer whitespace. A line break ends a sentence."""
    offsets = [match.end() for match in _TERMINATOR.finditer(text) if _is_sentence_end(text, match)]
    spans = []
    for start, end in zip([0, *offsets], [*offsets, len(text)], strict=True):
        sentence = text[start:end]
        if length := len(sentence.strip()):
            span_start = end - len(sentence.lstrip())
            spans.append((span_start, span_start + length))
    return spans


def split_sentences(text: str) -> list[str]:
    return [text[start:end] for start, end in find_sentence_spans(text)]


def _is_sentence_end(text: str, match: re.Match[str]) -> bool:
    terminator = match.group()
    if terminator[0] not in ".…":
        return True
    lookbehind = max(0, match.start() - _LOOKBEHIND_LENGTH), match.start()
    if terminator == "." and _ABBREVIATION.search(text, *lookbehind):
        return False
    if terminator.startswith(("..", "…")) or _AMBIGUOUS_ABBREVIATION.search(text, *lookbehind):
        next_match = _NEXT_CHARACTER.match(text, match.end())
        return next_match is not None and next_match[1].isupper()
    return True
