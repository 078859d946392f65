"""Finds every occurrence of a memory's content: its evidence, text that repeats it, and derived memories."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from sqlmodel import col, select

from companion.core.sentences import find_sentence_spans
from companion.core.types.memories import DIGEST_KINDS, PAGE_KINDS, MemoryStatus
from companion.core.types.messages import Role
from companion.memory.index.keywords import find_segments_with_term
from companion.memory.text.similarity import MIN_RESTATEMENT_OVERLAP, contains_statement, get_term_set
from companion.store.sql import IN_JSON, execute_sql, query_ids, to_json_array
from companion.store.tables.memories import EvidenceRow, MemoryRow
from companion.store.tables.messages import MessageRow, apply_redactions
from companion.store.tables.sources import SourceRow
from companion.store.transaction import IDS_SUBQUERY, Snapshot

_HAS_INDEPENDENT_SOURCE = """
    SELECT 1 FROM json_each(?1) CROSS JOIN segment ON segment.id = value
    LEFT JOIN message ON message.id = message_id LEFT JOIN memory ON memory.id = memory_id
    WHERE coalesce(?2, scope) = scope AND CASE
        WHEN source_id THEN source_id NOT IN (SELECT value FROM json_each(?3))
        WHEN message_id THEN message_id NOT IN (SELECT value FROM json_each(?4))
            AND (role != 'persona' OR (time, message_id) < (?6, ?7))
        ELSE memory_id NOT IN (SELECT value FROM json_each(?5)) AND kind NOT IN ('summary', 'thought', 'topic', 'skill')
    END LIMIT 1
"""
_PROACTIVE_MESSAGES = """
    WITH chosen AS (SELECT value FROM json_each(?))
    SELECT message.id, text FROM decision JOIN message ON message.id = message_id
    WHERE memory_id IN chosen OR memory_id IN (SELECT memory_id FROM evidence WHERE basis_id IN chosen)
"""
_MESSAGE_TIME = "SELECT time FROM message WHERE id = ?"
_EVIDENCE = select(EvidenceRow).where(col(EvidenceRow.memory_id).in_(IDS_SUBQUERY))
# Consecutive user messages share one reply.
_REPLIES = """
    WITH RECURSIVE exchange (origin_id, id, role, text, depth) AS (
        SELECT message.id, message.id, 'user', '', 0 FROM json_each(?) CROSS JOIN message ON message.id = value
        UNION ALL
        SELECT origin_id, message.id, message.role, message.text, depth + 1 FROM exchange CROSS JOIN message
        ON parent_id = exchange.id OR (message.id = exchange.id + 1 AND +position IS NULL)
        WHERE exchange.role = 'user' AND depth < 8 AND (position IS NOT NULL OR +chat_id = (
            SELECT chat_id FROM message AS origin WHERE origin.id = origin_id))
    )
    SELECT origin_id, id, role, text FROM exchange WHERE depth > 0 ORDER BY depth
"""
_SESSION_SUMMARIES = f"""
    SELECT memory.id, memory.text, message_id FROM message
    CROSS JOIN evidence ON message_id = message.id CROSS JOIN memory ON memory.id = memory_id
    WHERE session_id IN (SELECT session_id FROM message WHERE id {IN_JSON}) AND kind = 'summary'
"""
_SEGMENTS = """
    SELECT segment.text, message_id, message.text, role, memory_id, kind
    FROM json_each(?1) CROSS JOIN segment ON segment.id = value
    LEFT JOIN message ON message.id = message_id LEFT JOIN memory ON memory.id = memory_id
    WHERE coalesce(?2, scope) = scope
"""


class _SegmentWithOwner(NamedTuple):
    text: str
    message_id: int | None
    message_text: str
    role: str | None
    memory_id: int | None
    kind: str | None


class Reply(NamedTuple):
    id: int
    text: str
    origin_id: int
    """The message whose reply this is."""
    later_text: str
    """The user's messages between that message and the reply."""


@dataclass
class Occurrences:
    message_spans: defaultdict[int, set[tuple[int, int]]] = field(default_factory=lambda: defaultdict(set))
    """The (start, end) offsets of each sentence, by message id."""
    source_sentences: defaultdict[int, set[str]] = field(default_factory=lambda: defaultdict(set))
    memory_ids: set[int] = field(default_factory=set)
    """Derived and duplicate memories, excluding those with `by_user` set."""


def find_occurrences(db: Snapshot, row: MemoryRow) -> Occurrences:
    """Find the occurrences of `row` and of the memories it superseded, which must not be recalled without it."""
    result = Occurrences()
    chain_ids = include_predecessors(db, [row.id])
    evidence = db.exec(_EVIDENCE, params={"ids": list(chain_ids)}).all()
    _add_quotes(db, result, evidence, whole_if_unquoted=row.kind not in DIGEST_KINDS)
    if row.kind not in (*DIGEST_KINDS, *PAGE_KINDS):
        terms = get_term_set(row.text).union(*(get_term_set(item.quote) for item in evidence))
        cited_ids = [item.message_id for item in evidence if item.message_id]
        _add_restatements(db, result, row)
        _add_replies(db, result, cited_ids, terms)
        _add_proactive_messages(db, result, chain_ids)
        _add_unique_term_uses(db, result, row, terms)
        _add_summaries(db, result, cited_ids, terms)
    dependent_ids = {row.id, *result.memory_ids}
    while dependent_ids := query_ids(db, f"SELECT memory_id FROM evidence WHERE basis_id {IN_JSON}", dependent_ids):
        dependent_ids -= result.memory_ids
        result.memory_ids |= dependent_ids
    result.memory_ids -= chain_ids
    result.memory_ids = query_ids(db, f"SELECT id FROM memory WHERE id {IN_JSON} AND NOT by_user", result.memory_ids)
    return result


def include_predecessors(db: Snapshot, memory_ids: Collection[int], with_judged: bool = False) -> set[int]:
    """A predecessor that a model's judgement ended is a separate statement, which outlives its successor."""
    query = f"SELECT id FROM memory WHERE superseded_by {IN_JSON} AND +status != 'live'"
    if not with_judged:
        query += (
            " AND NOT EXISTS (SELECT 1 FROM memory_change WHERE earlier_id = memory.id AND later_id = superseded_by)"
        )
    chain_ids, frontier = set(memory_ids), set(memory_ids)
    while frontier := query_ids(db, query, frontier) - chain_ids:
        chain_ids |= frontier
    return chain_ids


def find_replies(db: Snapshot, message_ids: Collection[int]) -> list[Reply]:
    """Return every version of the persona's reply to each of `message_ids`."""
    later_texts, replies = defaultdict[int, str](str), []
    for origin_id, message_id, role, text in execute_sql(db, _REPLIES, to_json_array(message_ids)):
        if role == Role.PERSONA:
            replies.append(Reply(message_id, text, origin_id, later_texts[origin_id]))
        else:
            later_texts[origin_id] += f"\n{text}"
    return replies


def find_responding_sentences(reply: str, hidden_terms: frozenset[str], visible_text: str) -> list[tuple[int, int]]:
    """Return the spans of the sentences in `reply` that may respond to the hidden part of a message.

    A response can reveal its subject without any of its words. So a sentence is exempt only if it is tied to the rest
    of the message, by having a term of `visible_text` and none of `hidden_terms`.
    """
    visible_terms = get_term_set(visible_text)
    sentence_terms = {span: get_term_set(reply[slice(*span)]) for span in find_sentence_spans(reply)}
    return [span for span, terms in sentence_terms.items() if terms & hidden_terms or not terms & visible_terms]


def _find_sentences_with_terms(text: str, terms: frozenset[str]) -> list[tuple[int, int]]:
    """Return the spans of the sentences in `text` that contain any of `terms`."""
    return [(start, end) for start, end in find_sentence_spans(text) if get_term_set(text[start:end]) & terms]


def _add_quotes(db: Snapshot, result: Occurrences, evidence: Sequence[EvidenceRow], whole_if_unquoted: bool) -> None:
    for item in evidence:
        if item.message_id and (item.quote or whole_if_unquoted):
            text = db.require_row(MessageRow, item.message_id).text
            result.message_spans[item.message_id].update(_find_quote_sentences(text, item.quote))
        elif item.source_id and item.quote:
            text = db.require_row(SourceRow, item.source_id).text
            spans = _find_quote_sentences(text, item.quote)
            result.source_sentences[item.source_id].update(text[start:end] for start, end in spans)


def _find_quote_sentences(text: str, quote: str) -> list[tuple[int, int]]:
    """Return the spans of the whole sentences that `quote` overlaps, since a partial sentence can reveal the rest."""
    offset, spans = text.find(quote), find_sentence_spans(text)
    if offset < 0:
        return _find_restatements(text, quote)
    return [(start, end) for start, end in spans if not quote or (start < offset + len(quote) and end > offset)]


def _find_restatements(text: str, statement: str) -> list[tuple[int, int]]:
    return [(start, end) for start, end in find_sentence_spans(text) if contains_statement(text[start:end], statement)]


def _add_restatements(db: Snapshot, result: Occurrences, row: MemoryRow) -> None:
    terms = get_term_set(row.text)
    if not terms:
        return
    ids, counts = np.unique(np.concatenate([find_segments_with_term(db, term) for term in terms]), return_counts=True)
    for segment in _load_segments(db, ids[counts >= MIN_RESTATEMENT_OVERLAP * len(terms)].tolist(), row):
        if segment.message_id:
            if spans := _find_restatements(segment.message_text, row.text):
                result.message_spans[segment.message_id].update(spans)
        elif segment.memory_id and segment.memory_id != row.id and contains_statement(segment.text, row.text):
            other = db.require_row(MemoryRow, segment.memory_id)
            if other.kind in DIGEST_KINDS or (other.kind not in PAGE_KINDS and _is_duplicate(other, row)):
                result.memory_ids.add(other.id)


def _is_duplicate(other: MemoryRow, row: MemoryRow) -> bool:
    is_live = row.status is MemoryStatus.LIVE
    return is_live and other.starts_at == row.starts_at and contains_statement(row.text, other.text)


def _add_replies(db: Snapshot, result: Occurrences, cited_ids: list[int], terms: frozenset[str]) -> None:
    for reply in find_replies(db, cited_ids):
        origin = db.require_row(MessageRow, reply.origin_id)
        hidden_spans = [[start, end, 0] for start, end in result.message_spans.get(origin.id, ())]
        visible_text = apply_redactions(origin.text, hidden_spans) + reply.later_text
        if spans := find_responding_sentences(reply.text, terms - get_term_set(reply.later_text), visible_text):
            result.message_spans[reply.id].update(spans)


def _add_proactive_messages(db: Snapshot, result: Occurrences, memory_ids: set[int]) -> None:
    """Add the whole text of each proactive message triggered by `memory_ids`, regardless of its terms."""
    for message_id, text in execute_sql(db, _PROACTIVE_MESSAGES, to_json_array(memory_ids)):
        result.message_spans[message_id].update(find_sentence_spans(text))


def _add_unique_term_uses(db: Snapshot, result: Occurrences, row: MemoryRow, terms: frozenset[str]) -> None:
    """Add the persona's later uses of each of `terms` that it can only have learned from `row`."""
    memory_ids = {row.id, *result.memory_ids}
    excluded = to_json_array(result.source_sentences), to_json_array(result.message_spans), to_json_array(memory_ids)
    first_id = min(result.message_spans, default=0)
    (first_time,) = execute_sql(db, _MESSAGE_TIME, first_id).fetchone() if first_id else (row.said_at.timestamp(),)
    for term in terms:
        segment_ids = find_segments_with_term(db, term).tolist()
        parameters = to_json_array(segment_ids), row.persona_id, *excluded, first_time, first_id
        if execute_sql(db, _HAS_INDEPENDENT_SOURCE, *parameters).fetchone():
            continue
        for segment in _load_segments(db, segment_ids, row):
            if segment.memory_id and segment.kind in DIGEST_KINDS:
                result.memory_ids.add(segment.memory_id)
            elif segment.message_id and segment.role == Role.PERSONA:
                _add_matching_sentences(result, segment.message_id, segment.message_text, frozenset([term]))


def _add_matching_sentences(result: Occurrences, message_id: int, text: str, terms: frozenset[str]) -> None:
    if spans := _find_sentences_with_terms(text, terms):
        result.message_spans[message_id].update(spans)


def _add_summaries(db: Snapshot, result: Occurrences, cited_ids: list[int], terms: frozenset[str]) -> None:
    for memory_id, text, message_id in execute_sql(db, _SESSION_SUMMARIES, to_json_array(cited_ids)):
        if message_id in cited_ids or get_term_set(text) & terms:
            result.memory_ids.add(memory_id)


def _load_segments(db: Snapshot, ids: list[int], row: MemoryRow) -> list[_SegmentWithOwner]:
    return list(map(_SegmentWithOwner._make, execute_sql(db, _SEGMENTS, to_json_array(ids), row.persona_id)))
