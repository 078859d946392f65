"""Two-stage query matching: by exact terms, then by word-vector similarity."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from companion.core.embedding import DIMENSIONS, FloatArray, TextEmbedding
from companion.memory.index.vectors import WORD_DTYPE, PackedEmbedding, SentenceFlag, pack_bits, unpack_vectors
from companion.memory.recall.examples import RidgeClassifier
from companion.memory.recall.keywords import QueryKeyword
from companion.memory.recall.segment_table import IndexArray
from companion.memory.text.terms import extract_content_terms

EXACT_MATCH_SCORE = 0.7
"""Minimum score of an exact term match."""
KEYWORD_SIMILARITY = 0.6
"""The similarity assumed for a segment that has no vector and contains every keyword."""


@dataclass(frozen=True)
class MatchScores:
    """Each matrix has a row per keyword and a column per segment, and holds the best match in that segment."""

    indices: IndexArray
    """Ascending."""
    weights: FloatArray
    exact: NDArray[np.bool]
    word_scores: FloatArray
    statement_scores: FloatArray
    """Excludes questions and second-person sentences."""
    question_scores: FloatArray
    first_person_scores: FloatArray
    similarity: FloatArray
    date_score: FloatArray
    safety_score: FloatArray
    news_score: FloatArray

    @property
    def normalized_weights(self) -> FloatArray:
        return self.weights / max(self.weights.sum(), 1e-6)

    def select_columns(self, columns: NDArray[np.int64]) -> "MatchScores":
        tables = {name: value[..., columns] for name, value in vars(self).items() if name != "weights"}
        return replace(self, **tables)


def match_exact_terms(indices: IndexArray, keywords: Sequence[QueryKeyword], priors: FloatArray) -> MatchScores:
    """Score `indices` by exact terms. `priors` holds the similarity, date and safety scores of all segments."""
    exact = np.zeros((len(keywords), priors.shape[1]), np.bool)
    for row, keyword in zip(exact, keywords, strict=True):
        row[keyword.indices] = True
    exact = exact[:, indices]
    scores = exact * np.float32(EXACT_MATCH_SCORE)
    weights = np.array([keyword.weight for keyword in keywords], np.float32)
    similarity, date_score, safety = priors[:, indices]
    base = MatchScores(
        indices, weights, exact, scores, scores, 0 * scores, 0 * scores, similarity, date_score, safety, 0 * similarity
    )
    return replace(base, similarity=np.maximum(base.similarity, KEYWORD_SIMILARITY * base.normalized_weights @ exact))


def match_word_vectors(
    base: MatchScores,
    keywords: Sequence[QueryKeyword],
    embedding: TextEmbedding,
    packed: Mapping[int, PackedEmbedding],
    news_classifier: RidgeClassifier,
) -> MatchScores:
    """Refine the `base` scores using `packed`, the embeddings by column of the segments that have one."""
    vectors = unpack_vectors(item.text_vector for item in packed.values())
    similarity, news = base.similarity.copy(), base.news_score.copy()
    similarity[list(packed)] = np.einsum("ij,j->i", vectors, embedding.vector)
    news[list(packed)] = news_classifier(vectors)
    word_data = {column: item.word_vectors for column, item in packed.items() if item.word_vectors}
    term_indices = {term: index for index, word in enumerate(embedding.words) for term in extract_content_terms(word)}
    rows = [row for row, keyword in enumerate(keywords) if keyword.term in term_indices]
    if not word_data or not rows:
        return replace(base, similarity=similarity, news_score=news)

    records = np.frombuffer(b"".join(word_data.values()), WORD_DTYPE)
    starts = np.cumsum([0, *map(len, word_data.values())][:-1]) // WORD_DTYPE.itemsize
    query_vectors = embedding.word_vectors[[term_indices[keywords[row].term] for row in rows]]
    cosines = _estimate_cosines(query_vectors, records["signs"])

    def compute_max(mask: NDArray[np.bool] | bool) -> FloatArray:
        table = np.zeros_like(base.word_scores)
        table[np.ix_(rows, list(word_data))] = np.maximum.reduceat(cosines * mask, starts, axis=1)
        return table

    flags = records["sentence"].copy()
    scores = compute_max(True)
    is_statement = flags & (SentenceFlag.QUESTION | SentenceFlag.IN_SECOND_PERSON) == 0
    fallback = base.word_scores * (scores < base.word_scores / 2)
    return replace(
        base,
        similarity=similarity,
        news_score=news,
        word_scores=np.maximum(scores, base.word_scores),
        statement_scores=np.maximum(compute_max(is_statement), fallback),
        question_scores=compute_max(flags & SentenceFlag.QUESTION > 0),
        first_person_scores=compute_max(flags & SentenceFlag.IN_FIRST_PERSON > 0),
    )


def _estimate_cosines(vectors: FloatArray, signs: NDArray[np.uint64]) -> FloatArray:
    """Estimate cosines from the Hamming distance of the sign bits, with large components weighted three times."""
    magnitudes = np.abs(vectors)
    is_large = magnitudes > magnitudes.mean(1, keepdims=True) * 1.2
    distances = np.zeros((2, len(vectors), len(signs)), np.uint16)
    columns = pack_bits(vectors > 0).T, pack_bits(is_large).T, np.ascontiguousarray(signs.T)
    for query_bits, mask, stored_bits in zip(*columns, strict=True):
        mismatches = query_bits[:, None] ^ stored_bits
        distances[0] += np.bitwise_count(mismatches)
        mismatches &= mask[:, None]
        distances[1] += np.bitwise_count(mismatches)
    max_distance = (DIMENSIONS + 2 * is_large.sum(1, keepdims=True)).astype(np.float32)
    cosines: FloatArray = 1 - (distances[0] + 2 * distances[1]) * (2 / max_distance)
    return cosines
