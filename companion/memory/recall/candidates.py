"""Candidate search: selects the few hundred segments to rerank with word vectors."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta

import numpy as np
from numpy.typing import NDArray

from companion.core.embedding import FloatArray, TextEmbedding
from companion.memory.index.collections import SHARED_SCOPE, SegmentOwner
from companion.memory.index.keywords import query_integers
from companion.memory.index.vector_search import VectorSearch
from companion.memory.index.vectors import PackedEmbedding, load_embeddings, unpack_vectors
from companion.memory.recall.examples import RidgeClassifier
from companion.memory.recall.keywords import QueryKeyword
from companion.memory.recall.matching import MatchScores, match_exact_terms, match_word_vectors
from companion.memory.recall.query import RecallQuery
from companion.memory.recall.ranking import RankingSignals, compute_scores, compute_signals
from companion.memory.recall.segment_table import IndexArray, SegmentTable
from companion.store.transaction import Snapshot

NEAREST_COUNTS = {SegmentOwner.MESSAGE: 70, SegmentOwner.MEMORY: 20, SegmentOwner.SOURCE: 20}
SEED_COUNT = 120
RERANK_LIMIT = 300
MAX_SAFETY_HITS = 4
NEIGHBOUR_OFFSETS = np.arange(-3, 5)
DAY = timedelta(days=1).total_seconds()
YEAR = 365.25 * DAY
REPORT_DELAY_DAYS = 5
"""Decay constant of the date score, since events are often reported some days later."""
MAX_YEARS_BACK = 12
_EVENT_SEGMENTS = """
    SELECT group_concat(segment.id) FROM memory CROSS JOIN segment ON memory_id = memory.id
    WHERE starts_at < ? AND coalesce(ends_at, starts_at + 1) > ?
"""


@dataclass(frozen=True)
class CandidateQuery:
    table: SegmentTable
    query: RecallQuery
    keywords: Sequence[QueryKeyword]
    embedding: TextEmbedding | None
    """None for a keyword-only search."""
    pending_vectors: dict[int, PackedEmbedding]
    """Vectors computed at query time for the newest segments, which are not yet embedded."""
    owners: Sequence[SegmentOwner]
    allowed_mask: NDArray[np.bool]
    """One element for each row of `table`."""
    safety_indices: IndexArray = field(default_factory=lambda: np.empty(0, np.int64))


@dataclass(frozen=True)
class RecallCandidates:
    table: SegmentTable
    query: RecallQuery
    keywords: Sequence[QueryKeyword]
    matches: MatchScores
    signals: RankingSignals
    vectors: dict[int, PackedEmbedding]
    """Keyed by column of `matches`."""
    is_table_stale: bool
    """Whether `table` contains deleted segments."""


def find_candidates(
    db: Snapshot, vector_search: VectorSearch, news_classifier: RidgeClassifier, request: CandidateQuery
) -> RecallCandidates:
    table, query, keywords = request.table, request.query, request.keywords
    similarity, date_score, safety = priors = np.zeros((3, len(table.id)), np.float32)
    safety[request.safety_indices] = 1
    dated_indices, scores = _compute_date_scores(db, table, query)
    date_score[dated_indices] = scores
    if request.embedding:
        cosines = _search_vectors(db, vector_search, request, request.embedding.vector)
        indices = table.get_indices(np.fromiter(cosines, np.int64))
        similarity[indices] = [cosines[item] for item in table.id[indices].tolist()]
    matches = match_exact_terms(_build_shortlist(request, priors), keywords, priors)
    if len(matches.indices) > RERANK_LIMIT:
        scores = compute_scores(compute_signals(table, query, matches))
        matches = matches.select_columns(np.sort(_select_top(scores, RERANK_LIMIT)))

    ids = table.id[matches.indices].tolist()
    packed = load_embeddings(db, ids)
    vectors = {}
    if request.embedding:
        pending = request.pending_vectors
        vectors = {column: item for column, key in enumerate(ids) if (item := packed.get(key) or pending.get(key))}
        matches = match_word_vectors(matches, keywords, request.embedding, vectors, news_classifier)
    matches.safety_score[np.argsort(-(matches.similarity + 1) * matches.safety_score)[MAX_SAFETY_HITS:]] = 0
    signals = compute_signals(table, query, matches)
    return RecallCandidates(table, query, keywords, matches, signals, vectors, len(packed) < len(ids))


def _search_vectors(
    db: Snapshot, vector_search: VectorSearch, request: CandidateQuery, vector: FloatArray
) -> dict[int, float]:
    scopes = request.table.persona_id, SHARED_SCOPE
    limits = [(owner.get_collection_id(scope), NEAREST_COUNTS[owner]) for owner in request.owners for scope in scopes]
    cosines = unpack_vectors(item.text_vector for item in request.pending_vectors.values()) @ vector
    return vector_search.find_nearest(db, limits, vector) | dict(zip(request.pending_vectors, cosines, strict=True))


def _build_shortlist(request: CandidateQuery, priors: FloatArray) -> IndexArray:
    """Return the indices of the best segments by keyword, embedding and date, plus neighbouring messages."""
    if np.count_nonzero(request.allowed_mask) <= RERANK_LIMIT:
        return np.flatnonzero(request.allowed_mask)
    similarity, date_score, _ = priors
    scores = similarity + date_score / 2
    total_weight = sum(keyword.weight for keyword in request.keywords)
    for keyword in request.keywords:
        scores[keyword.indices] += keyword.weight / total_weight
    indices = np.flatnonzero((scores > 0) & request.allowed_mask)
    # Break ties in favour of longer segments.
    seeds = indices[_select_top(scores[indices] + np.minimum(request.table.length[indices], 50) / 1000, SEED_COUNT)]
    seeds = np.concatenate([seeds, request.safety_indices, np.flatnonzero(similarity > 0)])
    neighbours = (seeds[request.table.is_message[seeds], None] + NEIGHBOUR_OFFSETS).clip(0, len(scores) - 1)
    mask = np.zeros(len(scores), np.bool)
    mask[seeds] = mask[neighbours] = True
    return np.flatnonzero(mask & request.allowed_mask)


def _select_top(values: NDArray[np.floating], count: int) -> NDArray[np.int64]:
    return np.argpartition(-values, count)[:count] if len(values) > count else np.arange(len(values))


def _compute_date_scores(db: Snapshot, table: SegmentTable, query: RecallQuery) -> tuple[IndexArray, FloatArray]:
    """Return segment indices and their scores: 1 within the query period, decaying exponentially after it."""
    if not query.period:
        return np.empty(0, np.int64), np.empty(0, np.float32)
    start, end = query.period.start.timestamp(), query.period.end.timestamp()
    events = table.get_indices(query_integers(db, _EVENT_SEGMENTS, end, start))
    if not query.is_question:
        return (events, np.ones(len(events), np.float32))
    for _ in range(MAX_YEARS_BACK * query.any_year):
        if len(events) or ((table.time >= start) & (table.time < end + REPORT_DELAY_DAYS * DAY)).any():
            break
        start, end = start - YEAR, end - YEAR
    indices = np.flatnonzero((table.time >= start) & (table.time < end + 3 * REPORT_DELAY_DAYS * DAY))
    scores = np.exp(-np.maximum(table.time[indices] - end + 1, 0) / (REPORT_DELAY_DAYS * DAY))
    return np.concatenate([indices, events]), np.concatenate([scores, np.ones(len(events))], dtype=np.float32)
