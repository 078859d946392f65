"""Aggregates ranked segments into the message, memory and document hits returned for a turn."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from companion.core.embedding import FloatArray
from companion.core.types.memories import STATEMENT_KINDS, MemoryKind
from companion.core.types.messages import Role
from companion.core.types.recall import RecallHit, RecallRequest
from companion.memory.index.vectors import unpack_vectors
from companion.memory.recall.candidates import RecallCandidates
from companion.memory.recall.ranking import compute_memory_boost, compute_scores
from companion.memory.recall.relevance import STRONG_MATCH, compute_relevance_mask, compute_strength, explain_match
from companion.memory.recall.segment_details import SegmentDetails, load_segment_details
from companion.memory.supersession import find_linked_memories, find_superseding_memories
from companion.memory.text.similarity import get_term_set
from companion.memory.text.tokens import FILLERS, tokenize_for_search
from companion.store.transaction import Snapshot

MAX_COSINE = 0.9
MAX_JACCARD = 0.7
"""Two texts that exceed either limit are near-duplicates."""
MAX_NEAR_DUPLICATES = 2
"""More than one, because near-duplicates can differ in a significant word, such as a number."""
MIN_EXTRA_TERMS = 2
"""A message replaces its memory in the results if it has this many additional content terms."""


@dataclass(frozen=True, eq=False)
class _RankedSegment:
    item: SegmentDetails
    column: int
    score: float

    @property
    def message_id(self) -> int | None:
        return next(iter(self.item.hit.message_ids), None)


_RankedHit = tuple[_RankedSegment, RecallHit]


@dataclass(frozen=True)
class _TextSignature:
    terms: frozenset[str]
    vector: FloatArray | None

    def is_similar(self, other: "_TextSignature") -> bool:
        if len(self.terms & other.terms) > MAX_JACCARD * len(self.terms | other.terms):
            return True
        return self.vector is not None and other.vector is not None and bool(self.vector @ other.vector > MAX_COSINE)


def build_hits(db: Snapshot, candidates: RecallCandidates | None, request: RecallRequest) -> list[RecallHit]:
    if not candidates:
        return []
    scores = compute_scores(candidates.signals)
    relevant_columns = np.flatnonzero(compute_relevance_mask(candidates))
    columns = relevant_columns[np.argsort(-scores[relevant_columns], kind="stable")].tolist()
    # The top columns usually suffice. Load the rest only if deduplication leaves too few hits.
    for count in (3 * request.limit + 10, len(columns)):
        ranked = _rank_segments(db, candidates, request, columns[:count], scores)
        results = list(islice(_drop_near_duplicates(candidates, _merge_hits(ranked)), request.limit))
        if len(results) == request.limit or count >= len(columns):
            break
    restated_ids = [_get_restated_message_ids(best.item, hit) for best, hit in results]
    replacements = find_superseding_memories(db, chain.from_iterable(restated_ids))
    linked = find_linked_memories(db, request.persona_id, [hit.memory_id for _, hit in results if hit.memory_id])
    return [
        replace(
            hit,
            score=round(best.score, 3),
            reason=explain_match(candidates, best.column, best.item.text),
            newer=tuple(
                dict.fromkeys(
                    chain(linked.get(hit.memory_id or 0, ()), *(replacements.get(key, ()) for key in message_ids))
                )
            ),
        )
        for (best, hit), message_ids in zip(results, restated_ids, strict=True)
    ]


def _get_restated_message_ids(item: SegmentDetails, hit: RecallHit) -> Sequence[int]:
    """Return the ids of the messages whose original, possibly outdated, content `hit` repeats."""
    if hit.kind == MemoryKind.SUMMARY:
        return [citation.message_id for citation in item.citations]
    return hit.message_ids if hit.role else ()


def _rank_segments(
    db: Snapshot, candidates: RecallCandidates, request: RecallRequest, columns: Sequence[int], scores: FloatArray
) -> list[_RankedSegment]:
    """Return the best segment of each message and memory, and every document segment, by descending score."""
    ids = candidates.table.id[candidates.matches.indices[columns]].tolist()
    items, strengths = load_segment_details(db, ids), compute_strength(candidates)
    best: dict[object, _RankedSegment] = {}
    for column, segment_id in zip(columns, ids, strict=True):
        item = items.get(segment_id)
        if not item or (item.is_cold and strengths[column] < STRONG_MATCH) or _is_from_request(item, request):
            continue
        boost = compute_memory_boost(strengths[column], item.importance, item.is_verbatim) if item.hit.memory_id else 0
        owner = item.hit.message_ids, item.hit.memory_id, item.hit.source_id and segment_id
        best.setdefault(owner, _RankedSegment(item, column, float(scores[column] + boost)))
    return sorted(best.values(), key=lambda entry: (entry.score, entry.item.hit.time), reverse=True)


def _is_from_request(item: SegmentDetails, request: RecallRequest) -> bool:
    """Return whether `item` is a memory detected in the message that is being answered."""
    message_ids = {citation.message_id for citation in item.citations}
    return bool(message_ids) and message_ids <= request.excluded_message_ids and item.citations[0].quote in request.text


def _merge_hits(ranked: Sequence[_RankedSegment]) -> Iterator[_RankedHit]:
    """Merge a message and the memories derived from it into one hit, at the higher of their ranks."""
    messages = {entry.message_id: entry for entry in ranked if entry.message_id}
    statements = [entry for entry in ranked if entry.item.hit.kind in STATEMENT_KINDS]
    used_columns: set[int] = set()
    for best in ranked:
        if best.column in used_columns:
            continue
        cited_ids = {item.message_id for item in best.item.citations} if best in statements else {best.message_id}
        message = next((m for key, m in messages.items() if key in cited_ids and m.column not in used_columns), None)
        derived = [
            memory
            for memory in statements
            if message
            and memory.column not in used_columns
            and any(item.message_id == message.message_id for item in memory.item.citations)
        ]
        if not message or not derived:
            used_columns.add(best.column)
            yield best, _cite_message(best.item, None)
        elif _has_extra_terms(message.item, derived[0].item) and (best is message or best.item.is_verbatim):
            verbatim_columns = (memory.column for memory in derived if memory.item.is_verbatim)
            used_columns.update([message.column, derived[0].column], verbatim_columns)
            yield best, replace(message.item.hit, memory_id=derived[0].item.hit.memory_id)
        else:
            used_columns.update([message.column, derived[0].column])
            yield best, _cite_message(derived[0].item, message.message_id)


def _has_extra_terms(message: SegmentDetails, memory: SegmentDetails) -> bool:
    quoted_terms = {term for citation in memory.citations for term in get_term_set(citation.quote)}
    return len(get_term_set(message.text) - quoted_terms) >= MIN_EXTRA_TERMS


def _cite_message(item: SegmentDetails, message_id: int | None) -> RecallHit:
    """Return the item's hit with one cited message: `message_id`, or the latest if that is None."""
    for citation in item.citations:
        if message_id in (None, citation.message_id):
            return replace(item.hit, message_ids=(citation.message_id,), imported_ids=citation.imported_ids)
    return item.hit


def _drop_near_duplicates(candidates: RecallCandidates, results: Iterator[_RankedHit]) -> Iterator[_RankedHit]:
    seen_keys: set[object] = set()
    signatures: list[_TextSignature] = []
    for best, hit in results:
        packed = candidates.vectors.get(best.column)
        signature = _TextSignature(get_term_set(hit.text), unpack_vectors([packed.text_vector])[0] if packed else None)
        key = frozenset(tokenize_for_search(hit.text)) - FILLERS or hit.text, hit.role or Role.USER
        if key not in seen_keys and sum(map(signature.is_similar, signatures)) < MAX_NEAR_DUPLICATES:
            seen_keys.add(key)
            signatures.append(signature)
            yield best, hit
