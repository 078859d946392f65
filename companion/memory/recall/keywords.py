"""Query keywords with their weights and posting lists."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from companion.core.text import compile_phrase_pattern, fold_case
from companion.memory.index.keywords import find_segments_with_term, query_integers
from companion.memory.recall.query import RecallQuery
from companion.memory.recall.segment_table import IndexArray, SegmentTable
from companion.memory.text.terms import extract_content_terms, extract_terms, get_word_terms
from companion.memory.text.tokens import tokenize_for_search
from companion.store.sql import execute_sql
from companion.store.transaction import Snapshot

MAX_LOOKUPS = 48
MAX_KEYWORDS = 12
MAX_CONTEXT_KEYWORDS = 4
CONTEXT_WEIGHT = 0.7
MAX_IDF = 6
"""The inverse document frequency at which a keyword's weight saturates."""
MIN_CORPUS_SIZE = 400
"""Lower bound of the segment count used for IDF, which is unreliable in a small corpus."""
_ALIASES = "SELECT entity_id, text FROM entity JOIN alias ON entity_id = entity.id WHERE persona_id = ? AND NOT removed"
_ENTITY_SEGMENTS = "SELECT group_concat(segment.id) FROM mention JOIN segment USING (memory_id) WHERE entity_id = ?"


@dataclass(frozen=True)
class QueryKeyword:
    term: str
    weight: float
    """From 0 for a term in every segment to 1 for a rare term."""
    indices: IndexArray


def build_keywords(db: Snapshot, table: SegmentTable, query: RecallQuery, excluded: IndexArray) -> list[QueryKeyword]:
    entities = _expand_aliases(db, table, query.text)

    def build_keyword(term: str, scale: float) -> QueryKeyword:
        indices = table.get_indices(find_segments_with_term(db, term))
        idf = math.log(1 + (max(len(table.id), MIN_CORPUS_SIZE) - len(indices) + 0.5) / (len(indices) + 0.5))
        if term in entities:
            indices = np.union1d(indices, entities[term])
        return QueryKeyword(term, scale * min(idf / MAX_IDF, 1), indices)

    def has_allowed_match(item: QueryKeyword) -> bool:
        return len(item.indices) > len(excluded) or not np.isin(item.indices, excluded).all()

    query_terms = [*query.terms, *(term for term in entities if term not in (*query.terms, *query.context_terms))]
    keywords = [build_keyword(term, 1) for term in query_terms[:MAX_LOOKUPS]]
    if len(keywords) > MAX_KEYWORDS:
        keywords = sorted(keywords, key=lambda item: (not has_allowed_match(item), -item.weight))[:MAX_KEYWORDS]
    context = (build_keyword(term, CONTEXT_WEIGHT) for term in query.context_terms[:MAX_KEYWORDS])
    return keywords + sorted(filter(has_allowed_match, context), key=lambda item: -item.weight)[:MAX_CONTEXT_KEYWORDS]


def find_literal_matches(db: Snapshot, table: SegmentTable, text: str) -> IndexArray:
    """Return the indices of the segments that contain every word of `text`. The last word matches as a prefix."""
    tokens = tokenize_for_search(text)[:MAX_LOOKUPS]
    if not tokens:
        return np.empty(0, np.int64)
    *full_terms, prefix = [term for word in tokens for term in get_word_terms(word)]
    prefix_ids = find_segments_with_term(db, prefix, prefix=True)
    # A partial word longer than its stem, such as "runni", is not a prefix of any indexed term.
    for length in range(len(prefix) - 1, max(len(prefix) - 4, 2), -1):
        prefix_ids = prefix_ids if len(prefix_ids) else find_segments_with_term(db, prefix[:length])
    postings = (find_segments_with_term(db, term) for term in full_terms)
    return table.get_indices(reduce(np.intersect1d, postings, prefix_ids))


def _expand_aliases(db: Snapshot, table: SegmentTable, text: str) -> dict[str, IndexArray]:
    """Map each term of an alias in `text` to its entity's memories and the segments that use another alias."""
    aliases: Sequence[tuple[int, str]] = execute_sql(db, _ALIASES, table.persona_id).fetchall()
    folded_text = fold_case(text)
    expansions: dict[str, IndexArray] = {}
    for entity_id, alias in aliases:
        if fold_case(alias) not in folded_text or not compile_phrase_pattern([alias]).search(text):
            continue
        alias_terms = extract_content_terms(alias) or (extract_terms(alias) if alias in text[1:] else [])
        if not alias_terms:
            continue
        ids = [query_integers(db, _ENTITY_SEGMENTS, entity_id)]
        for other in (extract_content_terms(name) for key, name in aliases if key == entity_id and name != alias):
            ids += [reduce(np.intersect1d, (find_segments_with_term(db, term) for term in other))] if other else []
        expansions |= dict.fromkeys(alias_terms, table.get_indices(np.concatenate(ids)))
    return expansions
