"""Text hashes and word-overlap similarity."""

import hashlib
import unicodedata
from functools import lru_cache

import regex

from companion.core.text import sanitize_text
from companion.memory.text.terms import extract_content_terms
from companion.memory.text.tokens import has_negation

_TOKEN = regex.compile(r"[\w\p{S}#]+")
MIN_RESTATEMENT_OVERLAP = 0.75


def compute_digest(text: str) -> str:
    """Return a hash of the exact characters of `text`."""
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()


@lru_cache(maxsize=4096)
def compute_fingerprint(text: str) -> str:
    """Hash `text`, ignoring case, spacing and punctuation. Tombstones store the result, so it must never change."""
    normalized_text = unicodedata.normalize("NFKC", sanitize_text(text)).casefold().strip()
    return hashlib.blake2b(
        (" ".join(_TOKEN.findall(normalized_text)) or normalized_text).encode(), digest_size=16
    ).hexdigest()


@lru_cache(maxsize=4096)
def get_term_set(text: str) -> frozenset[str]:
    return frozenset(extract_content_terms(text))


def is_equivalent(first: str, second: str) -> bool:
    """Return whether `first` and `second` have the same content terms, in any order, and the same polarity."""
    return (
        len(get_term_set(first)) > 1
        and get_term_set(first) == get_term_set(second)
        and has_negation(first) == has_negation(second)
    )


def contains_statement(text: str, statement: str) -> bool:
    """Return whether `text` contains at least `MIN_RESTATEMENT_OVERLAP` of the content terms of `statement`."""
    text_terms, statement_terms = get_term_set(text), get_term_set(statement)
    if len(statement_terms) < 2:
        return bool(statement_terms) and text_terms == statement_terms
    return len(text_terms & statement_terms) >= MIN_RESTATEMENT_OVERLAP * len(statement_terms)
