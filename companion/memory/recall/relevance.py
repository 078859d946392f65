"""The relevance threshold for candidates, and the explanation shown with each hit."""

import numpy as np
from numpy.typing import NDArray

from companion.core.embedding import FloatArray
from companion.core.i18n import tr
from companion.memory.index.flags import SegmentFlag
from companion.memory.recall.candidates import RecallCandidates
from companion.memory.recall.ranking import compute_scores
from companion.memory.recall.segment_table import IndexArray
from companion.memory.text.terms import get_word_content_terms, get_word_terms
from companion.memory.text.tokens import tokenize_for_search

MIN_RELEVANCE = 0.22
CONTEXT_DISCOUNT = 0.08
"""Reduction of `MIN_RELEVANCE` for a message whose neighbours match the query."""
STRONG_MATCH = 0.5
"""Minimum strength for recalling a cold memory."""
MAX_REASON_WORDS = 3
MIN_SEARCH_STRENGTH = 0.33


def compute_strength(candidates: RecallCandidates) -> FloatArray:
    """Return a score from 0 to 1 for each candidate, from its own terms, embedding and date only."""
    matches = candidates.matches
    keyword_score = (matches.weights[:, None] * matches.exact).max(0, initial=0)
    is_triggered = _compute_date_mask(candidates) | (matches.safety_score > 0)
    word_score = matches.normalized_weights @ matches.word_scores
    return np.asarray(np.max([matches.similarity, word_score, 0.45 * keyword_score, STRONG_MATCH * is_triggered], 0))


def compute_relevance_mask(candidates: RecallCandidates) -> NDArray[np.bool]:
    """Return which candidates are relevant, directly or through the question that they answer."""
    if candidates.query.period and not candidates.keywords:
        return _compute_date_mask(candidates)
    signals = candidates.signals
    in_context = (signals["topic_meaning"] > 2 * MIN_RELEVANCE) | (signals["topic"] > STRONG_MATCH)
    relevance = np.max([compute_strength(candidates), signals["stated"], signals["answer"]], 0)
    is_message = candidates.table.is_message[candidates.matches.indices]
    return np.asarray(relevance >= MIN_RELEVANCE - CONTEXT_DISCOUNT * (in_context & is_message))


def explain_match(candidates: RecallCandidates, column: int, text: str) -> str:
    signal = {name: values[column] for name, values in candidates.signals.items()}
    terms = {candidates.keywords[row].term for row in np.flatnonzero(candidates.matches.exact[:, column]).tolist()}
    words = _find_matched_words(terms, text)
    is_similar = signal["meaning"] >= MIN_RELEVANCE or (not terms and signal["stated"] >= MIN_RELEVANCE)
    causes = [
        (words, tr("Has {words}").format(words=", ".join(f"“{word}”" for word in words[:MAX_REASON_WORDS]))),
        (terms and not words, tr("About someone or something that you named")),
        (is_similar, tr("Close in meaning")),
        (signal["answer"] >= MIN_RELEVANCE, tr("Answers a question like this")),
        (signal["timely"] > 0.5, tr("From the time that you named")),
        (signal["caution"], tr("May matter for what you are doing")),
    ]
    reasons = [cause for applies, cause in causes if applies] or [tr("Part of a talk about this")]
    return " · ".join([*reasons, tr("Says when")] if signal["tells_when"] else reasons)


def _compute_date_mask(candidates: RecallCandidates) -> NDArray[np.bool]:
    """Return which candidates date from the query period, or from shortly after it and contain a time word."""
    date_score = candidates.matches.date_score
    has_time = candidates.table.has_flag(SegmentFlag.HAS_TIME, candidates.matches.indices)
    return np.asarray((date_score == 1) | ((date_score > 0.5) & has_time))


def _find_matched_words(matched_terms: set[str], text: str) -> list[str]:
    """Return the words of `text` that produce `matched_terms`; for Chinese or Japanese, the matching substring."""
    matched = (
        word if len(get_word_terms(word)) == 1 else term
        for word in tokenize_for_search(text)
        for term in get_word_content_terms(word)
        if term in matched_terms
    )
    words = list(dict.fromkeys(matched))
    return [part for part in words if part.isascii() or sum(part in other for other in words) == 1]


def rank_search_results(candidates: RecallCandidates, literal_indices: IndexArray) -> dict[int, float]:
    """Map table indices to scores up to 1: literal matches (unranked ones newest first), then similar segments."""
    indices, strengths = candidates.matches.indices, compute_strength(candidates)
    order = np.argsort(-compute_scores(candidates.signals), kind="stable")
    ranked = dict(zip(indices[order].tolist(), strengths[order].tolist(), strict=True))
    newest_first = literal_indices[np.argsort(-candidates.table.time[literal_indices], kind="stable")]
    exact = dict.fromkeys(newest_first.tolist(), 1.0)
    similar = {index: value for index, value in ranked.items() if value >= MIN_SEARCH_STRENGTH and index not in exact}
    ranked_exact = {index: 1.0 for index in ranked if index in exact}
    return ranked_exact | exact | dict(sorted(similar.items(), key=lambda item: -item[1]))
