"""The units of text that an erasure cuts: sentences, records, fields and the clauses of a memory."""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterable

from companion.core.sentences import find_sentence_spans
from companion.memory.erasure.phrases import Span

MAX_FRAGMENT_LENGTH = 400
"""A longer run without a sentence boundary is data or unpunctuated text, and loses only a record or a field."""

_JSON_MEMBER = re.compile(r'"\s*:\s*["\d\[{tfn]|"\s*,\s*"')
_FIELD_DELIMITERS = ",;|\t{}[]，、；"
_FOLLOWING_SEPARATOR = re.compile(r"[ \t]*[,;|，、；]?[ \t]*")
_CLAUSE_SEPARATOR = re.compile(
    r"\s*[;；]\s*|,?\s+(?:and|but)\s+(?=(?:I|my|we|our|he|she|they|is|are|was|has|have)\b)|,\s+(?=I\b|my\b)",
    re.IGNORECASE,
)
_STARTS_WITH_ANAPHOR = re.compile(r"(?:he|she|they|it|his|her|their|is|are|was|has|have)\b", re.IGNORECASE)
MIN_CLAUSE_WORDS = 2


def find_fragments(text: str, matches: Iterable[Span]) -> list[Span]:
    """Return the span of the fragment around each of `matches`, which must be sorted."""
    sentences = find_sentence_spans(text)
    starts = [start for start, _ in sentences]
    fragments: list[Span] = []
    for start, end in matches:
        if not fragments or end > fragments[-1][1]:
            first, last = (sentences[max(bisect_right(starts, offset) - 1, 0)] for offset in (start, end - 1))
            fragments.append(_narrow_fragment(text, (first[0], last[1]), (start, end)))
    return fragments


def cut_fragments(text: str, fragments: Iterable[Span]) -> str:
    """Return `text` without `fragments` and the separator that follows each."""
    parts, offset = [], 0
    for start, end in sorted(fragments):
        separator = _FOLLOWING_SEPARATOR.match(text, end)
        end = separator.end() if separator else end
        if start > offset:
            parts.append(text[offset:start])
        if parts and text[end : end + 1] in ("]", "}"):
            parts[-1] = parts[-1].rstrip(", ")
        offset = max(offset, end)
    return "".join([*parts, text[offset:]]).strip() if offset else text


def find_clauses(text: str) -> list[Span]:
    """Return the spans of the sentences of `text`, split where a coordinated clause has its own subject or verb."""
    clauses = []
    for start, end in find_sentence_spans(text):
        for separator in _CLAUSE_SEPARATOR.finditer(text, start, end):
            if len(text[start : separator.start()].split()) >= MIN_CLAUSE_WORDS and separator.end() < end:
                clauses.append((start, separator.start()))
                start = separator.end()
        clauses.append((start, end))
    return clauses


def continues_subject(clause: str) -> bool:
    """Return whether `clause` takes its subject from the preceding clause."""
    return bool(_STARTS_WITH_ANAPHOR.match(clause))


def cut_clauses(text: str, clause_texts: Collection[str]) -> str:
    """Return `text` without the clauses in `clause_texts` and the conjunctions that joined them."""
    clauses, parts = find_clauses(text), []
    for (start, end), (next_start, _) in zip(clauses, [*clauses[1:], (len(text), 0)], strict=True):
        if text[start:end] not in clause_texts:
            parts += [text[start:end], text[end:next_start]]
    return "".join(parts[:-1])


def _narrow_fragment(text: str, sentence: Span, match: Span) -> Span:
    """Return `sentence` if it is prose, and otherwise the JSON object or the delimited field around `match`."""
    low, high = max(sentence[0], match[0] - MAX_FRAGMENT_LENGTH), min(sentence[1], match[1] + MAX_FRAGMENT_LENGTH)
    is_json = _JSON_MEMBER.search(text, low, high) and any(text.find(char, low, high) >= 0 for char in "{}[]")
    if not is_json and sentence[1] - sentence[0] <= MAX_FRAGMENT_LENGTH:
        return sentence
    opening, closing = _find_delimiters(text, "{}", (low, high), match)
    is_record = opening >= 0 and closing >= 0 and text[opening] + text[closing] == "{}"
    if is_record and (opening, closing + 1) != (0, len(text)):
        return opening, closing + 1
    opening, closing = _find_delimiters(text, _FIELD_DELIMITERS, (low, high), match)
    if (opening < 0 and low > sentence[0]) or (closing < 0 and high < sentence[1]) or max(opening, closing) < 0:
        return match
    start, end = max(opening + 1, low), closing if closing >= 0 else high
    return end - len(text[start:end].lstrip()), end


def _find_delimiters(text: str, delimiters: str, window: Span, match: Span) -> tuple[int, int]:
    """Return the offsets of the nearest of `delimiters` in `window` before and after `match`, or -1."""
    following = [offset for char in delimiters if (offset := text.find(char, match[1], window[1])) >= 0]
    return max(text.rfind(char, window[0], match[0]) for char in delimiters), min(following, default=-1)
