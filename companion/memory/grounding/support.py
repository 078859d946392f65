"""Tests whether model-generated text is entailed by its evidence.

Word overlap is insufficient: "my sister is a nurse" contains every word of "is a nurse". The text must match whole
clauses of the evidence token by token, omitting only tokens that can't change the meaning. The matching is
language-independent, but omissible tokens are defined only for English, so other languages must match in full.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import regex

from companion.core.sentences import split_sentences
from companion.core.text import compile_phrase_pattern
from companion.memory.dates import find_period
from companion.memory.text.tokens import (
    FILLERS,
    NEGATIONS,
    PUNCTUATION,
    extract_content_words,
    is_probably_english,
    parse_word_set,
    tokenize_text,
)

MAX_TEXT_LENGTH = 400
MAX_PHRASE_LENGTH = 60

_IGNORED_WORDS = parse_word_set("a an the i my me user named called do")
_FIRST_PERSON = parse_word_set("i we")
_THIRD_PERSON = parse_word_set("he she they it")
_SUBJECTS = _FIRST_PERSON | _THIRD_PERSON | {"my", "our"}
_CONNECTIVES = parse_word_set("and because so since which") | PUNCTUATION
_QUALIFIERS = NEGATIONS | parse_word_set("but though although except unless until only almost nearly or maybe")
_REFERENCE_DATE = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class _EvidenceClause:
    tokens: list[str]
    """The tokens from the start of the clause to the end of its sentence."""
    is_english: bool
    omissible: frozenset[str]
    """The tokens that a supported text may omit."""
    sentence_index: int


def is_supported(text: str, evidence: Sequence[str], start_index: int = 0) -> bool:
    """Return whether each sentence of `text` matches a clause of `evidence`, an ordered list of sentences.

    Sentences before `start_index` are used only to resolve pronouns.
    """
    if len(text) > MAX_TEXT_LENGTH or not extract_content_words(text) or "?" in text:
        return False
    clauses = [clause for i in range(start_index, len(evidence)) for clause in _split_clauses(evidence[i], i)]
    claims = [claim for sentence in split_sentences(text) for claim in sentence.split(";") if claim.strip()]
    return all(_matches_any_clause(tokenize_text(claim), clauses, evidence) for claim in claims)


def choose_supported_text(text: str, evidence: Sequence[str]) -> str | None:
    """Return `text` if supported, else the `evidence` sentence that overlaps it most, or None if too little does."""
    if is_supported(text, evidence):
        return " ".join(text.split())
    terms = extract_content_words(text)
    best_match = max(reversed(evidence), key=lambda sentence: len(terms & extract_content_words(sentence)), default="")
    overlap = len(terms & extract_content_words(best_match))
    return best_match if overlap and overlap * 3 >= len(terms) and len(best_match) <= MAX_TEXT_LENGTH else None


def find_phrase(phrase: str, text: str) -> str | None:
    """Return `phrase` as spelled in `text`, or None if it is absent, too long or only stop words."""
    phrase = regex.sub(r"^(?i:(?:the user['’]s|my|their|our)\s+)|^\W+|\W+$", "", phrase.strip())
    if len(phrase) > MAX_PHRASE_LENGTH or not extract_content_words(phrase):
        return None
    match = compile_phrase_pattern([phrase]).search(text)
    return match.group() if match else None


def _split_clauses(sentence: str, sentence_index: int) -> Iterator[_EvidenceClause]:
    tokens = tokenize_text(sentence)
    if not is_probably_english(tokens):
        yield _EvidenceClause(tokens, False, PUNCTUATION, sentence_index)
        return
    period = find_period(sentence, _REFERENCE_DATE, UTC)
    date_tokens = [*tokenize_text(sentence[slice(*period.span)]), "on"] if period else []
    omissible = FILLERS - {"but"} | PUNCTUATION | frozenset(date_tokens) - NEGATIONS
    yield _EvidenceClause(tokens, True, omissible, sentence_index)
    if regex.search(r"[:\"“«]|\b(?i:said|says|told|thinks?|thought|claims?|dream\w*)\b", sentence):
        return
    for index in range(1, len(tokens)):
        if tokens[index] in _SUBJECTS and (tokens[index - 1] in _CONNECTIVES or tokens[index - 1] == "but"):
            yield _EvidenceClause(tokens[index:], True, omissible, sentence_index)


def _matches_any_clause(claim: list[str], clauses: Sequence[_EvidenceClause], evidence: Sequence[str]) -> bool:
    return any(
        _matches_tokens(remainder, clause, tokens)
        for clause in clauses
        for remainder, tokens in _generate_subject_variants(claim, clause, evidence)
    )


def _generate_subject_variants(
    claim: list[str], clause: _EvidenceClause, evidence: Sequence[str]
) -> Iterator[tuple[list[str], list[str]]]:
    """Yield (claim, clause) token pairs: unchanged, with the subject omitted, and with a pronoun resolved."""
    claim = [word for word in claim if word not in PUNCTUATION and not (clause.is_english and word in _IGNORED_WORDS)]
    yield claim, clause.tokens
    if not clause.is_english:
        return
    tokens = clause.tokens[next((i for i, word in enumerate(clause.tokens) if word not in clause.omissible), 0) :]
    if tokens[0] in _FIRST_PERSON:
        yield claim, tokens[1:]
        if tokens[1:2] == ["is"]:
            yield claim, tokens[2:]
    elif tokens[0] in _THIRD_PERSON:
        for name in _find_antecedents(" ".join(evidence[: clause.sentence_index + 1])):
            if claim[: len(name)] == name:
                yield claim[len(name) :], tokens[1:]


def _find_antecedents(context: str) -> Iterator[list[str]]:
    """Yield the tokens of each possible pronoun antecedent in `context`: a name, "my sister" or "my sister Ana"."""
    for match in regex.finditer(
        r"\b(?:(?:[Mm]y|I have an?) (\w+)(?: (\p{Lu}\w+))?|(\p{Lu}\p{Ll}+(?: \p{Lu}\p{Ll}+)?))", context
    ):
        parts = [tokenize_text(part) for part in match.groups() if part and extract_content_words(part)]
        yield from parts
        if len(parts) == 2:
            yield parts[0] + parts[1]


def _matches_tokens(claim: list[str], clause: _EvidenceClause, tokens: list[str]) -> bool:
    match_count = 0
    for index, word in enumerate(tokens):
        if claim and match_count == len(claim):
            return _can_omit_suffix(clause, tokens[index:], len(claim))
        if match_count < len(claim) and _is_same_word(word, claim[match_count], clause.is_english):
            match_count += 1
        elif word not in clause.omissible and not (clause.is_english and word in _IGNORED_WORDS):
            return False
    return bool(claim) and match_count == len(claim)


def _can_omit_suffix(clause: _EvidenceClause, suffix: list[str], match_count: int) -> bool:
    if clause.omissible.issuperset(suffix):
        return True
    next_token = next(word for word in suffix if word in _CONNECTIVES or word not in clause.omissible)
    return clause.is_english and match_count > 1 and next_token in _CONNECTIVES and _QUALIFIERS.isdisjoint(suffix)


def _is_same_word(word: str, claim_word: str, is_english: bool) -> bool:
    can_inflect = is_english and len(word) > 2 and word not in NEGATIONS
    return word == claim_word or (can_inflect and claim_word in (word + "s", word + "es", word[:-1] + "ies"))
