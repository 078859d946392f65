"""Query parsing: extracts the search terms, the subject and the date range from a message."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo

from companion.core.text import sanitize_text
from companion.core.types.messages import Role
from companion.memory.dates import Period, find_period
from companion.memory.dates.patterns import MONTH
from companion.memory.recall.segment_table import Author
from companion.memory.recall.small_talk import is_phatic
from companion.memory.text.terms import extract_content_terms, is_stop_word
from companion.memory.text.tokens import tokenize_for_search

MAX_QUERY_CHARS = 1200
CONTEXT_TURNS = 2
MAX_CONTEXT_CHARS = 240

_RECALL_PHRASE = re.compile(
    r"\b(?:(?:(?:do|don['’]?t|can|could|would) you |you (?!know))(?:still |please |happen to )?"
    r"(?:remember|recall|know|tell me|remind me)"
    r"|^(?:please )?(?:remind me|tell me|remember(?= wh)))\b(?: of| about)?",
    re.IGNORECASE,
)
_GENERIC_TERMS = frozenset(extract_content_terms("kind type sort mention likely describe according thing"))
_CONVERSATION_TERMS = frozenset(extract_content_terms("talk chat discuss say tell happen conversation speak remember"))
_QUESTION = re.compile(r"[?？]|^\W*(?:wh(?:at|en|ere|o|ich|y)|how|did|do|does)\b", re.IGNORECASE)
_ADVICE = re.compile(
    r"\b(?:(?:should|shall|can|could) (?:i|we)|recommend|suggest|ideas?|tips?|i['’]?m)\b", re.IGNORECASE
)
_PAST = re.compile(r"\b(?:did|happened|yesterday|last|ago|[0-9]+)\b", re.IGNORECASE)
_ABOUT_ME = re.compile(r"\W*(?:what|anything)?\W*(?:me|myself)\W*", re.IGNORECASE)
_ABOUT_ME_EXPANSION = "Where do I live and work, who is my family, and what do I love?"
"""The query substituted for "What do you know about me?"."""
_WHEN = re.compile(r"\bwhen\b|\bhow long\b|\b(?:what|which) (?:year|month|day|date)\b", re.IGNORECASE)
_WHICH_ONE = re.compile(
    r"\b(?:where|who|which|names?|called|cit(?:y|ies)|countr(?:y|ies)|books?|movies?|games?)\b", re.IGNORECASE
)
_BACK_REFERENCE = re.compile(
    r"\b(?:she|he|her|him|his|hers|they|them|their)\b|\b(?:what|how) about\b(?! (?:you|u|yourself)\b)"
    r"|\b(?:wh(?:en|ere|o|ich|y)|what(?!['’]?s (?:up|that)\b)|how (?:long|much|many|old|did|was))\b"
    r".*\b(?:it|that|those|there|then)\b"
    r"|^\W*(?:and|but) (?!(?:you|u|yourself)\b).*\?|^\W*(?:when|where|who|which one)\W*$|[她他]|呢[？?]",
    re.IGNORECASE,
)
_NO_YEAR = re.compile(rf"(?!.*(?:\d{{4}}|last|this|next)).*\b(?:{MONTH})\b.*", re.IGNORECASE)
_NOT_A_NAME_AFTER = re.compile(r"\b(?:an?|the|my|your) $", re.IGNORECASE)
_PRONOUNS = {
    "i": Role.USER,
    "my": Role.USER,
    "me": Role.USER,
    "im": Role.USER,
    "you": Role.PERSONA,
    "your": Role.PERSONA,
}
_AS_FIRST_PERSON = [
    (re.compile(rf"\b{pattern}\b", re.IGNORECASE), words)
    for pattern, words in [
        ("your", "my"),
        ("you", "I"),
        ("does I", "do I"),
        ("has I", "have I"),
        ("(?:is|are) I", "am I"),
    ]
]


@dataclass(frozen=True, kw_only=True)
class RecallQuery:
    text: str
    """Rewritten in the subject's first person, to match the form in which the answer was stated."""
    terms: Sequence[str]
    context_terms: Sequence[str] = ()
    """For a follow-up question, the terms of the previous turns, latest first."""
    subjects: Sequence[Author] = ()
    """The people mentioned, in order. The user and the persona have an empty name."""
    period: Period | None = None
    any_year: bool = False
    """The period is a month or a day of one, with no year given."""
    is_question: bool = False
    asks_when: bool = False
    asks_which: bool = False
    implies_action: bool = False
    """True for a statement or a request for advice. Enables the safety triggers."""
    small_talk_text: str | None = None
    """Input for the small-talk classifier, or None if parsing has ruled out small talk."""


def parse_literal_query(text: str) -> RecallQuery:
    """Parse search-box `text` without rewriting it or extracting dates."""
    text = _truncate_middle(text, MAX_QUERY_CHARS)
    return RecallQuery(text=text, terms=list(dict.fromkeys(extract_content_terms(text))))


def parse_query(
    text: str, previous_turns: Sequence[str], names: Sequence[Author], now: datetime, zone: tzinfo
) -> RecallQuery:
    text = _truncate_middle(text, MAX_QUERY_CHARS)
    stripped, phrase_count = _RECALL_PHRASE.subn("", text)
    normalized, subjects = _replace_names(stripped, names)
    if phrase_count and _ABOUT_ME.fullmatch(normalized):
        normalized = _ABOUT_ME_EXPANSION
    is_question = bool(phrase_count or _QUESTION.search(normalized))
    period = find_period(normalized, now, zone)
    any_year = bool(period and _NO_YEAR.fullmatch(normalized[slice(*period.span)]))
    undated = f"{normalized[: period.span[0]]} {normalized[period.span[1] :]}" if period else normalized
    terms = [term for term in dict.fromkeys(extract_content_terms(undated)) if term not in _GENERIC_TERMS]
    is_date_question = bool(period and is_question and (period.start > now or _PAST.search(normalized)))
    if period and is_question:
        terms = [term for term in terms if term not in _CONVERSATION_TERMS]
    is_follow_up = bool(previous_turns and len(terms) <= 3 and _BACK_REFERENCE.search(normalized))
    is_recall_request = phrase_count and not all(map(is_phatic, terms))
    turns = previous_turns[-CONTEXT_TURNS:] if is_follow_up else ()
    context = [_replace_names(_truncate_middle(turn, MAX_CONTEXT_CHARS), names)[0] for turn in turns]
    first_person = normalized
    for pattern, replacement in _AS_FIRST_PERSON:
        first_person = pattern.sub(replacement, first_person)
    context_words = [word for turn in reversed(context) for word in tokenize_for_search(turn) if not is_phatic(word)]
    context_terms = dict.fromkeys(extract_content_terms(" ".join(context_words)))
    return RecallQuery(
        text=" ".join([*context, first_person]),
        terms=terms,
        context_terms=[term for term in context_terms if term not in terms],
        subjects=subjects or [Author(Role.USER, "")] * (not is_question and len(tokenize_for_search(undated)) > 3),
        period=period,
        any_year=any_year,
        is_question=is_question,
        asks_when=is_question and bool(_WHEN.search(normalized)),
        asks_which=is_question and bool(_WHICH_ONE.search(normalized)),
        implies_action=not is_question or bool(_ADVICE.search(stripped)),
        small_talk_text=None if is_follow_up or is_date_question or is_recall_request else normalized,
    )


def _truncate_middle(text: str, limit: int) -> str:
    """Keep both ends of a `text` longer than `limit`, where the main point of a long message usually is."""
    return sanitize_text(text if len(text) <= limit else f"{text[: limit // 2]} {text[-limit // 2 :]}")


def _replace_names(text: str, names: Sequence[Author]) -> tuple[str, list[Author]]:
    """Replace the user's and persona's names with first-person pronouns. Also return the people mentioned."""
    authors = {
        form.casefold(): author
        for author in sorted(names, key=lambda author: author.role is not Role.OTHER)
        for form in author.name.split()[:1]
    }
    subjects: list[Author] = []

    def replace_name(match: re.Match[str]) -> str:
        word, before, after = match[1], text[: match.start()], text[match.end() :]
        author = authors.get(word.casefold())
        is_function_word = is_stop_word(word.lower()) and (not before.strip() or word.islower())
        if not author or is_function_word or _NOT_A_NAME_AFTER.search(before):
            subjects.extend([Author(_PRONOUNS[word.lower()], "")] if word.lower() in _PRONOUNS else [])
            return match[0]
        if author.role is Role.OTHER:
            subjects.append(author)
            return match[0]
        is_vocative = all(is_phatic(token) for token in tokenize_for_search(before)) or before.rstrip().endswith(",")
        if author.role is Role.PERSONA and is_vocative and not match[2] and re.match(r"\s*(?:[,.!?]|$)", after):
            return ""
        subjects.append(Author(author.role, ""))
        return "my" if match[2] else "I"

    return re.sub(r"(\w+)(['’`]s?(?!\w))?", replace_name, text), list(dict.fromkeys(subjects))
