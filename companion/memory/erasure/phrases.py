"""Finds a phrase in text, using the normalization and the terms of recall's keyword index."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from companion.memory.text.terms import get_word_terms, is_bigram_script, is_stop_word, list_irregular_forms
from companion.memory.text.tokens import fold_for_search, tokenize_for_search

Span = tuple[int, int]
MIN_PREFIX_LENGTH = 3
MIN_INFIX_LENGTH = 4
"""The shortest ASCII word that is a doubtful match anywhere inside a longer word."""
MAX_WORD_DISTANCE = 12
"""In a doubtful match, the most tokens between the phrase's longest word and any of its other words."""

_RUN = regex.compile(r"[\p{L}\p{N}][\p{L}\p{N}\p{M}\p{Cf}]*(?:['’`´][\p{L}\p{N}][\p{L}\p{N}\p{M}\p{Cf}]*)*|[\p{S}#]")
_CLITIC_SUFFIX = regex.compile(r"['’`](\w+)$")
_PUNCTUATION_BREAK = regex.compile(r"[.,;!?]\s|[。，、；！？]")
_IS_HANGUL = regex.compile(r"\p{Hangul}").match


class Token(NamedTuple):
    text: str
    start: int
    end: int
    """`start` and `end` delimit the token's run of letters in the original text."""


class PhraseVariant(NamedTuple):
    words: tuple[str, ...]
    has_punctuation: bool
    """Whether a comma or a sentence boundary may separate the words of an exact match."""


class PhraseMatches(NamedTuple):
    exact: list[Span]
    """The same words in the same order, in any spelling that recall folds together."""
    doubtful: list[Span]
    """Other inflections, longer words that contain the phrase's words, and its words in another order."""


def find_tokens(text: str) -> list[Token]:
    """Return the search tokens, clitics and symbols of `text`. A script without spaces has one token per character."""
    return [Token(word, *run.span()) for run in _RUN.finditer(text) for word in _tokenize_run(run[0])]


def build_variants(phrase: str) -> list[PhraseVariant]:
    """Return the token sequence of `phrase`, and its closed spelling if it has a hyphen or an apostrophe."""
    words = tuple(token.text for token in find_tokens(phrase))
    variants = [PhraseVariant(words, bool(_PUNCTUATION_BREAK.search(phrase)))] if words else []
    if len(words) > 1 and len(phrase.split()) == 1 and all(map(_is_spaced_word, words)):
        variants.append(PhraseVariant(("".join(words),), False))
    return variants


class PhraseMatcher:
    """Matches any of several phrases. The cost is linear in the length of the text."""

    def __init__(self, variants: Iterable[PhraseVariant]) -> None:
        self.variants = list(dict.fromkeys(variants))
        self._anchors = [(anchor, variant) for variant in self.variants for anchor in _list_anchors(variant)]

    @classmethod
    def from_phrases(cls, phrases: Iterable[str]) -> "PhraseMatcher":
        return cls(variant for phrase in phrases for variant in build_variants(phrase))

    def has_exact_match(self, text: str) -> bool:
        matches = self.find_matches(text)
        return bool(matches and matches.exact)

    def find_matches(self, text: str) -> PhraseMatches | None:
        folded = fold_for_search(text)
        candidates = [variant for anchor, variant in self._anchors if anchor in folded]
        if not candidates:
            return None
        all_tokens, matches = find_tokens(text), PhraseMatches([], [])
        for variant in dict.fromkeys(candidates):
            # Symbols and clitics are significant only if the phrase has them, as in "C++" and "we're".
            tokens = [token for token in all_tokens if token.text[0].isalnum() or token.text in variant.words]
            for first, last in _find_sequences(tokens, variant.words):
                spans = matches.exact if _is_exact(text, tokens, first, last, variant) else matches.doubtful
                spans.append((tokens[first].start, tokens[last].end))
            matches.doubtful.extend(_find_similar_words(tokens, variant))
        doubtful = set(matches.doubtful).difference(matches.exact)
        return PhraseMatches(sorted(matches.exact), sorted(doubtful)) if matches.exact or doubtful else None


@lru_cache(50_000)
def _tokenize_run(run: str) -> tuple[str, ...]:
    tokens = tokenize_for_search(run)
    words = [word for token in tokens for word in (token if is_bigram_script(token) else [token])]
    folded = fold_for_search(run)
    if (clitic := _CLITIC_SUFFIX.search(folded)) and tokens == tokenize_for_search(folded[: clitic.start()]):
        words.append(f"'{clitic[1]}")
    return tuple(words or [run[0]])


def _is_spaced_word(word: str) -> bool:
    return word[0].isalnum() and not is_bigram_script(word)


def _list_key_words(variant: PhraseVariant) -> list[str]:
    """Return the words that a doubtful match must contain, longest first."""
    words = [word for word in variant.words if word[0].isalnum() and not is_stop_word(word)]
    return sorted(dict.fromkeys(words), key=len, reverse=True)


def _list_anchors(variant: PhraseVariant) -> set[str]:
    """Return strings of which the folded text of any match contains one. This test is far cheaper than tokenizing."""
    word = next(iter(_list_key_words(variant)), None) or variant.words[0]
    if is_stop_word(word):
        # The token of a contraction, such as "dont", omits the apostrophe that the text has.
        return {word.removesuffix("t") or word}
    # Stemming can replace a final "y" or restore a final "e", which other inflections then lack.
    prefix = next(word[:end] for end in range(len(word), -1, -1) if get_word_terms(word)[0].startswith(word[:end]))
    anchor = prefix[:-1] if len(prefix) > MIN_PREFIX_LENGTH and prefix[-1] in "eiy" else prefix
    return {anchor, *(form for form in list_irregular_forms(word) if anchor not in form)}


def _find_sequences(tokens: Sequence[Token], words: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yield the first and the last index in `tokens` of each occurrence of `words`."""
    for first in range(len(tokens) - len(words) + 1):
        if tokens[first].text == words[0] and all(tokens[first + n].text == word for n, word in enumerate(words)):
            yield first, first + len(words) - 1


def _is_exact(text: str, tokens: Sequence[Token], first: int, last: int, variant: PhraseVariant) -> bool:
    if not variant.has_punctuation and _PUNCTUATION_BREAK.search(text, tokens[first].start, tokens[last].end):
        return False
    if not _IS_HANGUL(variant.words[0]):
        return True
    # A Korean particle follows its word. Syllables inside another word, or one that begins it, may be a coincidence.
    starts_word = first == 0 or tokens[first - 1].start != tokens[first].start
    ends_word = last + 1 == len(tokens) or tokens[last + 1].start != tokens[last].start
    return starts_word and (ends_word or last > first)


def _find_similar_words(tokens: Sequence[Token], variant: PhraseVariant) -> Iterator[Span]:
    key_words = _list_key_words(variant)
    if not key_words or is_bigram_script(key_words[0]):
        return
    for index, token in enumerate(tokens):
        if _is_similar(token.text, key_words[0]):
            nearby = tokens[max(index - MAX_WORD_DISTANCE, 0) : index + MAX_WORD_DISTANCE + 1]
            if all(any(_is_similar(other.text, word) for other in nearby) for word in key_words[1:]):
                yield token.start, token.end


@lru_cache(50_000)
def _is_similar(token: str, word: str) -> bool:
    if token == word or is_stop_word(token):
        return token == word
    if len(word) >= (MIN_INFIX_LENGTH if word.isascii() else MIN_PREFIX_LENGTH) and word in token:
        return True
    return (len(word) >= MIN_PREFIX_LENGTH and token.startswith(word)) or get_word_terms(token) == get_word_terms(word)
