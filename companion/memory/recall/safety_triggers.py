"""Recalls safety-related statements by situation: for example, ordering food triggers recall of an allergy."""

import numpy as np

from companion.core.embedding import FloatArray
from companion.core.ports import Embedder
from companion.core.types.messages import Role
from companion.memory.index.collections import SegmentOwner
from companion.memory.index.flags import SegmentFlag
from companion.memory.index.keywords import find_segments_with_term
from companion.memory.recall.examples import load_examples
from companion.memory.recall.segment_table import IndexArray, SegmentTable
from companion.memory.text.terms import extract_terms
from companion.store.transaction import Snapshot

MIN_SIMILARITY = 0.35
SIMILARITY_MARGIN = 0.08
"""Other situations also trigger if their similarity is within this margin of the best."""
MAX_RESULTS = 40


class SafetyTriggers:
    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._situation_vectors: dict[str, list[FloatArray]] = {}

    def find_indices(self, db: Snapshot, table: SegmentTable, vector: FloatArray) -> IndexArray:
        """Return the indices of the user's statements relevant to the situation `vector`, memories first."""
        triggers = load_examples()["cautions"]
        if (name := self._embedder.name) not in self._situation_vectors:
            self._situation_vectors[name] = [self._embedder.embed_texts(trigger["doing"]) for trigger in triggers]
        similarities = [(vectors @ vector).max() for vectors in self._situation_vectors[name]]
        threshold = max(MIN_SIMILARITY, max(similarities) - SIMILARITY_MARGIN)
        active = (trigger for trigger, value in zip(triggers, similarities, strict=True) if value >= threshold)
        terms = {term for trigger in active for term in extract_terms(trigger["words"])}
        ids = np.unique(np.concatenate([[0], *(find_segments_with_term(db, term) for term in terms)]))
        indices = table.get_indices(ids)
        by_user = np.array([role is Role.USER for role, _ in table.authors], np.bool)[table.author[indices]]
        in_first_person = table.is_message[indices] & table.has_flag(SegmentFlag.IN_FIRST_PERSON, indices)
        about_user = (table.owner[indices] == SegmentOwner.MEMORY) | in_first_person
        return np.sort(indices[by_user & about_user])[:MAX_RESULTS]
