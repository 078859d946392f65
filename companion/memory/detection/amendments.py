"""Handles a short message that corrects or retracts the previous one: "sorry, I meant walnuts", "just kidding".

Rewriting the memory would require guessing, so the amendment is appended to its text verbatim.
"""

import re
from dataclasses import replace
from datetime import timedelta, tzinfo

from sqlmodel import col, select

from companion.core.patterns import lazy_compile
from companion.core.sentences import split_sentences
from companion.core.types.memories import STATEMENT_KINDS, Evidence, MemoryKind, MemoryOrigin, MemoryStatus, NewMemory
from companion.core.types.messages import Role
from companion.memory.dates import find_period
from companion.memory.nlp.claims import AMENDMENT_SEPARATOR, parse_claim
from companion.memory.nlp.labelling import is_about_health
from companion.memory.nlp.statements import is_retraction
from companion.memory.policy import MemoryPolicy
from companion.memory.text.normalization import normalize_text
from companion.memory.text.similarity import get_term_set
from companion.memory.text.tokens import has_negation
from companion.memory.writing.writer import store_memory
from companion.store.tables.memories import EvidenceRow, MemoryRow
from companion.store.tables.messages import MessageRow
from companion.store.transaction import Snapshot, Transaction, is_in

MAX_AMENDMENT_LENGTH = 100
MAX_AMENDMENT_DELAY = timedelta(minutes=30)
RETRACTED_IMPORTANCE = 2

_CORRECTION = lazy_compile(r"^(?:\w+\W+){0,2}i meant\b(?! (?:to|it|what|that|the other|you)\b)", re.IGNORECASE)
_SUBSTITUTION = lazy_compile(r"\w, not (?P<wrong>[^,.!]+)\W*$")
_REVISION_MARKER = lazy_compile(r"\b(?:actually|after all|any ?more|turns out|wait)\b", re.IGNORECASE)
_IGNORED_TERMS = get_term_set("actually anymore turns wait really sorry well oh")
_DENIAL = lazy_compile(r"\bi (?:actually |really )?(?:am|do) (?:actually |really )?not\b(?! (?:very|that|too|so) \w+$)")
_NO_LONGER_LIKES = lazy_compile(r"\bnot (?:really )?(?:like|love) (?:it|them) any ?more$")


def is_possible_amendment(text: str) -> bool:
    return (
        0 < len(text) <= MAX_AMENDMENT_LENGTH
        and "?" not in text
        and bool(is_retraction(text) or _CORRECTION.search(text) or _SUBSTITUTION.search(text) or _is_denial(text))
        and len(split_sentences(text)) == 1
    )


def apply_amendment(tx: Transaction, message_id: int, policy: MemoryPolicy, zone: tzinfo) -> bool:
    """Append message `message_id` to the memory that it amends. Return whether an amended memory was stored."""
    message = tx.require_row(MessageRow, message_id)
    text = message.redacted_text
    target = next((pair for pair in _list_amendable_memories(tx, message) if _refers_to_memory(text, pair[0])), None)
    if target is None:
        return False
    old, evidence = target
    old_claim, new_claim = parse_claim(old.text), parse_claim(text)
    if old_claim and new_claim and new_claim.contradicts(old_claim):
        return False
    new = NewMemory(
        persona_id=message.persona_id,
        kind=old.kind,
        text=f"{old.text}{AMENDMENT_SEPARATOR}“{text}”)",
        origin=MemoryOrigin.DETECTED,
        said_at=message.time,
        evidence=(evidence.to_value(Evidence), Evidence(quote=text, message_id=message.id)),
        importance=RETRACTED_IMPORTANCE,
        transient=old.transient,
        lifetime=old.lifetime,
    )
    if _CORRECTION.search(text) or _SUBSTITUTION.search(text):
        period = (
            find_period(text, message.time, zone, prefer_future=old.starts_at > old.said_at) if old.starts_at else None
        )
        start, end = (period.start, period.end) if period else (old.starts_at, old.ends_at)
        new = replace(
            new, importance=old.importance, impact=old.impact, safety=old.safety, starts_at=start, ends_at=end
        )
    return store_memory(tx, replace(new, joint=True), policy, supersedes=old.id) is not None


def _is_denial(text: str) -> bool:
    return bool(_REVISION_MARKER.search(text) and _DENIAL.search(normalize_text(text)))


def _refers_to_memory(text: str, row: MemoryRow) -> bool:
    if substitution := _SUBSTITUTION.search(text):
        replaced_terms = get_term_set(substitution["wrong"])
        return bool(replaced_terms) and replaced_terms <= get_term_set(row.text)
    if is_retraction(text) or _CORRECTION.search(text):
        return True
    if has_negation(row.text):
        return False
    if _NO_LONGER_LIKES.search(normalize_text(text)):
        return bool((claim := parse_claim(row.text)) and claim.topic.startswith("like"))
    # "I don't have nuts" is a subset of the terms of a nut allergy, but doesn't negate it.
    denied_terms = get_term_set(text) - _IGNORED_TERMS
    is_subset = bool(denied_terms) and denied_terms <= get_term_set(row.text)
    return is_subset and (not row.safety or is_about_health(text))


def _list_amendable_memories(db: Snapshot, message: MessageRow) -> list[tuple[MemoryRow, EvidenceRow]]:
    """Return the memories from the user's previous message, last first; for a denial, also allergies in the reply."""
    previous, reply = message, ""
    while previous is message or previous.role is not Role.USER:
        if previous.parent_id is None:
            return []
        previous = db.require_row(MessageRow, previous.parent_id)
        reply = reply or (previous.redacted_text if previous.role is Role.PERSONA else "")
    query = (
        select(MemoryRow, EvidenceRow)
        .join(EvidenceRow, col(EvidenceRow.memory_id) == MemoryRow.id)
        .where(MemoryRow.status == MemoryStatus.LIVE, is_in(MemoryRow.kind, STATEMENT_KINDS))
        .where(col(EvidenceRow.message_id) > 0)
        .order_by(col(EvidenceRow.id).desc())
    )
    candidates = []
    is_denial = _is_denial(message.redacted_text)
    # "Actually I'm not" refers to the persona's question, if any; "I meant" refers to the last sentence.
    if message.time - previous.time < MAX_AMENDMENT_DELAY and not (is_denial and "?" in reply):
        last_sentence = "".join(split_sentences(previous.redacted_text)[-1:])
        candidates += [
            (row, evidence)
            for row, evidence in db.exec(query.where(EvidenceRow.message_id == previous.id))
            if is_denial or _SUBSTITUTION.search(message.redacted_text) or last_sentence.endswith(evidence.quote)
        ]
    if is_denial:
        query = query.where(MemoryRow.persona_id == message.persona_id, MemoryRow.kind == MemoryKind.FACT)
        allergies = db.exec(query.where(MemoryRow.safety))
        mentions = [(row, evidence) for row, evidence in allergies if _get_allergen_terms(row) <= get_term_set(reply)]
        candidates += mentions if len({row.id for row, _ in mentions}) == 1 else []
    return candidates


def _get_allergen_terms(row: MemoryRow) -> frozenset[str]:
    return get_term_set(row.text) - get_term_set("allergic allergy severely") or get_term_set(row.text)
