"""Finds the names in a statement without a chat model, and classifies each from its contextual embedding."""

from collections.abc import Sequence

import numpy as np

from companion.core.embedding import FloatArray, TextEmbedding
from companion.core.patterns import lazy_compile_regex
from companion.core.types.memories import EntityKind
from companion.memory.entities.names import EntityMention, find_entity_mention
from companion.memory.nlp.labelling import StatementLabeller
from companion.memory.text.normalization import PETS, RELATIVES
from companion.memory.text.tokens import extract_content_words, tokenize_for_search

NAME_CLASSES = (*EntityKind, None)
"""The columns of a name head. None is a capitalized word that names no entity, such as a month or a title."""
MIN_PROBABILITY = 0.6
CONTEXT_WORD_COUNT = 2

_CAPITALIZED_WORD = r"(?:(?:Dr|Mrs?|Ms|St)\. )?\p{Lu}[\p{L}\p{M}]+(?:-\p{L}+)*"
_CAPITALIZED_RUN = lazy_compile_regex(rf"\b{_CAPITALIZED_WORD}(?: {_CAPITALIZED_WORD})*")
_INTRODUCED_WORD = lazy_compile_regex(rf"(?<=\b(?:called|named|name is|my (?:{RELATIVES}|{PETS}),?) )\p{{L}}{{2,}}")


def recognize_entities(statements: Sequence[str], labeller: StatementLabeller) -> list[EntityMention]:
    """Return the people, pets, places and organisations that `statements` name, in order. Blocking."""
    head = labeller.head
    if head is None:
        return []
    candidates = {statement: names for statement in statements if (names := find_name_candidates(statement))}
    mentions = []
    for statement, embedding in zip(candidates, labeller.embed_statements(list(candidates)), strict=False):
        for name in candidates[statement]:
            features = build_name_features(name, embedding) if embedding.is_script_supported else None
            kind = None if features is None else _select_kind(features @ head.name_weights)
            if kind and (mention := find_entity_mention([statement], name, kind, ())):
                mentions.append(mention)
    return mentions


def find_name_candidates(statement: str) -> list[str]:
    """Return the runs of capitalized words or, in lowercase text, the words in a position that introduces a name."""
    names = []
    for run in (_INTRODUCED_WORD if statement.islower() else _CAPITALIZED_RUN).findall(statement):
        first_word, _, remainder = run.partition(" ")
        names.append(run if extract_content_words(first_word) else remainder)
    return [name for name in dict.fromkeys(names) if name]


def build_name_features(name: str, embedding: TextEmbedding) -> FloatArray | None:
    """Concatenate a bias, a statement-initial flag and the vectors of `name`, its neighbours and the statement."""
    name_tokens = tokenize_for_search(name)
    words = ["".join(tokenize_for_search(word)) for word in embedding.words]
    if not name_tokens or name_tokens[0] not in words or name_tokens[-1] not in words[words.index(name_tokens[0]) :]:
        return None
    start = words.index(name_tokens[0])
    end = words.index(name_tokens[-1], start) + 1
    spans = (start, end), (max(0, start - CONTEXT_WORD_COUNT), start), (end, end + CONTEXT_WORD_COUNT)
    sums = [embedding.word_vectors[low:high].sum(0) for low, high in spans]
    unit_vectors = [total / (np.linalg.norm(total) or 1) for total in sums]
    return np.concatenate([np.array([1, start == 0], np.float32), *unit_vectors, embedding.vector])


def _select_kind(logits: FloatArray) -> EntityKind | None:
    odds = np.exp(logits - logits.max())
    is_entity = odds[:-1].sum() >= MIN_PROBABILITY * odds.sum()
    return NAME_CLASSES[int(odds[:-1].argmax())] if is_entity else None
