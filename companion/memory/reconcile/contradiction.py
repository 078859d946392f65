"""The rule-based fast path: tests whether one statement plainly repeats, refines or contradicts another."""

from datetime import timedelta

from companion.core.types.memories import MemoryKind, NewMemory
from companion.memory.nlp.claims import Claim
from companion.memory.reconcile.claim_index import ExistingMemory
from companion.memory.text.tokens import (
    extract_content_words,
    has_negation,
    parse_word_set,
    tokenize_text,
)

OUTDATED_AFTER = timedelta(days=7)

_TENSE_MARKERS = parse_word_set("was had did will would used")


def are_claims_conflicting(first: Claim, second: Claim, much_later: bool = True) -> bool:
    return first.contradicts(second, much_later=much_later) or second.contradicts(first, much_later=much_later)


def find_conflicts(new: NewMemory, claim: Claim, candidates: list[ExistingMemory]) -> list[ExistingMemory]:
    """Return the `candidates` that conflict with `claim`, which is parsed from `new`."""
    conflicts = [memory for memory in candidates if _is_conflict(new, claim, memory)]
    # "I quit my job" is ambiguous if two jobs are stored.
    values = {(memory.claim.facet, memory.claim.value) for memory in conflicts if memory.claim and memory.claim.value}
    is_ambiguous = not claim.is_positive and not claim.value and len(values) > len({facet for facet, _ in values})
    return [] if is_ambiguous else conflicts


def _is_conflict(new: NewMemory, claim: Claim, existing: ExistingMemory) -> bool:
    """Return whether `new` and `existing` conflict. The writer supersedes whichever is older."""
    if existing.claim is None or existing.kind is MemoryKind.NOTE:
        return False
    much_later = abs(existing.said_at - new.said_at) >= OUTDATED_AFTER
    # Nothing stored can postdate a live message, unless its date is wrong.
    if existing.said_at > new.said_at and new.import_id:
        return claim.is_atomic and are_claims_conflicting(claim, existing.claim, much_later)
    # "I moved to Paris in 2010" doesn't contradict a residence stated after 2010.
    stated_at = existing.said_at if existing.said_at <= new.said_at else new.said_at - OUTDATED_AFTER
    is_historical = new.ends_at is not None and new.ends_at <= stated_at
    is_future = new.starts_at is not None and new.starts_at > new.said_at
    return claim.contradicts(existing.claim, much_later=much_later) and not is_historical and not is_future


def is_repetition(new: str, old: str) -> bool:
    return _has_same_grammar(new, old) and extract_content_words(new) == extract_content_words(old)


def is_refinement(new: str, old: str) -> bool:
    has_old_terms = extract_content_words(new) >= extract_content_words(old)
    return has_old_terms and _has_same_grammar(new, old)


def _has_same_grammar(new: str, old: str) -> bool:
    """Return whether `new` and `old` have the same tense, polarity and subject."""
    same_tense = _TENSE_MARKERS.intersection(tokenize_text(new)) == _TENSE_MARKERS.intersection(tokenize_text(old))
    return same_tense and has_negation(new) == has_negation(old) and _get_subject(new) == _get_subject(old)


def _get_subject(sentence: str) -> str:
    """Return the grammatical subject of `sentence`, or "" if it is the speaker."""
    tokens = tokenize_text(sentence)
    for index, word in enumerate(tokens):
        if word in ("i", "we"):
            return ""
        if word in ("my", "our") and tokens[index + 1 :]:
            return "" if tokens[index + 1] in ("name", "job", "new") else tokens[index + 1]
    return next((word for word in tokens if extract_content_words(word)), "")
