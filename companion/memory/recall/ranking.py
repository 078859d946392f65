"""The ranking function: a weighted sum of named signals."""

from collections.abc import Mapping

import numpy as np

from companion.core.embedding import FloatArray
from companion.memory.index.flags import SegmentFlag
from companion.memory.recall.matching import MatchScores
from companion.memory.recall.query import RecallQuery
from companion.memory.recall.segment_table import SegmentTable

WEIGHTS = {
    "meaning": 6.0,
    "stated": 8.1,
    "about_self": 4.8,
    "exchange": 2.8,
    "topic": 9.1,
    "topic_meaning": 14.9,
    "answer": 3.3,
    "speaker": 6.2,
    "timely": 9.0,
    "tells_when": 3.8,
    "names": 2.6,
    "after_long": -0.3,
    "news": 3.1,
    "asks": -1.3,
}
"""Fitted by tests/benchmarks/recall_fit.py. The three below are fixed, not fitted, on the same scale."""

SAFETY_WEIGHT = 11.0
EXTRACTED_BOOST = 5.0
IMPORTANCE_WEIGHT = 0.25

SYNONYM_SIMILARITY = 0.6
"""Word similarity is capped at this value, above which two words count as synonyms."""
CONTEXT_RADIUS = 8
_EXCHANGE_WEIGHTS = {-4: 0.5, -3: 0.6, -2: 0.85, -1: 0.9}
"""Weight of a term by message offset, because an answer rarely repeats the terms of its question."""
_TOPIC_WEIGHTS = {offset: 0.95 ** abs(offset) for offset in range(-CONTEXT_RADIUS, CONTEXT_RADIUS + 1) if offset}
_TOPIC_SIMILARITY_WEIGHTS = {offset: 0.88 ** abs(offset) for offset in _TOPIC_WEIGHTS}

RankingSignals = Mapping[str, FloatArray]


def compute_scores(signals: RankingSignals) -> FloatArray:
    weights = WEIGHTS | {"caution": SAFETY_WEIGHT}
    return np.asarray(np.sum([weight * signals[name] for name, weight in weights.items()], axis=0))


def compute_memory_boost(strength: float, importance: float, is_verbatim: bool) -> float:
    """Compensate for a memory's lack of neighbouring messages. The boost is proportional to `strength`."""
    return strength * ((0 if is_verbatim else EXTRACTED_BOOST) + IMPORTANCE_WEIGHT * (importance - 5))


def compute_signals(table: SegmentTable, query: RecallQuery, matches: MatchScores) -> RankingSignals:
    indices, weights = matches.indices, matches.normalized_weights
    neighbours = _NeighbourLookup(table, matches)
    author = table.author[indices]
    is_reply = neighbours.get_at_offset(-1, (author + 1).astype(np.float32), in_session=True) != author + 1
    length = np.log1p(table.length[indices], dtype=np.float32)
    question_scores = neighbours.get_at_offset(-1, matches.question_scores, in_session=True) * is_reply
    exchange_scores = neighbours.get_weighted_max(matches.word_scores, _EXCHANGE_WEIGHTS, in_session=True)
    topic_scores = neighbours.get_weighted_max(matches.word_scores, _TOPIC_WEIGHTS)
    has_question = table.has_flag(SegmentFlag.HAS_QUESTION, indices)
    signals = {
        "meaning": matches.similarity,
        "stated": weights @ np.maximum(matches.statement_scores, question_scores).clip(max=SYNONYM_SIMILARITY),
        "about_self": weights @ matches.first_person_scores,
        "exchange": np.sqrt(matches.weights) @ exchange_scores,
        "topic": matches.weights @ topic_scores / max(matches.weights.sum(), 1e-6) ** 0.5,
        "topic_meaning": neighbours.get_weighted_max(matches.similarity, _TOPIC_SIMILARITY_WEIGHTS),
        "answer": neighbours.get_at_offset(-1, matches.similarity * has_question, in_session=True) * is_reply,
        "speaker": _compute_author_scores(table, query)[author],
        "timely": matches.date_score,
        "news": matches.news_score,
        "asks": has_question,
        "caution": matches.safety_score,
        "tells_when": table.has_flag(SegmentFlag.HAS_TIME, indices) * query.asks_when,
        "names": table.has_flag(SegmentFlag.HAS_NAME, indices) * query.asks_which,
        "after_long": neighbours.get_at_offset(-1, length, in_session=True),
    }
    return {name: signal.astype(np.float32) for name, signal in signals.items()}


def _compute_author_scores(table: SegmentTable, query: RecallQuery) -> FloatArray:
    """Return a score for each author. The first person mentioned in `query` is the most likely source."""
    first = query.subjects[0] if query.subjects else None
    is_first = [bool(first and role is first.role and first.name in ("", name)) for role, name in table.authors]
    return np.array(is_first, np.float32) * (1 if len(query.subjects) == 1 else 0.4)


class _NeighbourLookup:
    """Looks up the values of preceding and following messages that are among the matches."""

    def __init__(self, table: SegmentTable, matches: MatchScores) -> None:
        indices = matches.indices
        self._session = np.append(table.session[indices], 0)
        column_by_index = np.full(len(table.id) + 2 * CONTEXT_RADIUS, len(indices), np.int32)
        message_columns = np.flatnonzero(self._session)
        column_by_index[indices[message_columns] + CONTEXT_RADIUS] = message_columns
        self._columns = column_by_index[indices + np.arange(2 * CONTEXT_RADIUS + 1)[:, None]]
        self._columns[:, self._session[:-1] == 0] = len(indices)

    def get_at_offset(self, offset: int, values: FloatArray, *, in_session: bool = False) -> FloatArray:
        return self._gather_values([offset], values, in_session)[..., 0, :]

    def get_weighted_max(self, values: FloatArray, weights: dict[int, float], in_session: bool = False) -> FloatArray:
        factors = np.array([*weights.values()], np.float32)[:, None]
        weighted = self._gather_values(list(weights), values, in_session) * factors
        return np.asarray(np.maximum(values, weighted.max(-2)))

    def _gather_values(self, offsets: list[int], values: FloatArray, in_session: bool) -> FloatArray:
        columns = self._columns[np.add(offsets, CONTEXT_RADIUS)]
        if in_session:
            columns = np.where(self._session[columns] == self._session[:-1], columns, columns.shape[1])
        padding = np.zeros((*values.shape[:-1], 1), values.dtype)
        result: FloatArray = np.concatenate([values, padding], axis=-1).take(columns, axis=-1)
        return result
