"""Linear classifiers that score a statement from its words and structure, and then from its embedding."""

import json
from base64 import b64decode
from collections.abc import Container
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, lru_cache
from importlib.resources import files
from itertools import pairwise
from math import sqrt
from typing import Any

import numpy as np

from companion.core.embedding import DIMENSIONS, FloatArray, TextEmbedding
from companion.core.patterns import lazy_compile, lazy_compile_regex
from companion.memory.text.normalization import PETS, RELATIVES, normalize_text
from companion.memory.text.tokens import BIGRAM_SCRIPTS, NEGATIONS

WEIGHTS_FILE = "noticing.json"
TYPICAL_FEATURE_COUNT = 30
MIN_CENTROID_SIMILARITY = 0.35

_UNSPACED_CHARACTER = lazy_compile_regex(f"[{BIGRAM_SCRIPTS}]")
_WORD_CLASSES = lazy_compile(
    rf"(?P<KIN>(?:{RELATIVES}|{PETS})s?)|(?P<YOU>you|your|yours|yourself)|(?P<THAT>that|this|it|those|these)"
    r"|(?P<THEM>them|him|there|ones?|mine)"
    r"|(?P<NUMBER>\d+\w*)|(?P<WHEN>yesterday|tomorrow|tonight|\w{3,6}day|weekend|weeks?|months?|years?|ago|since"
    r"|january|february|march|april|june|july|august|september|october|november|december|summer|winter|spring|autumn"
    r"|recently|lately)|(?P<OFTEN>always|usually|every|never|often|daily|anymore|twice|mostly)"
    r"|(?P<LIKE>love|like|hate|enjoy|adore|prefer|dislike|loved|liked|enjoyed|hated)"
    r"|(?P<THINK>think|guess|suppose|hope|bet|believe|know|mean|wonder|agree|understand|reckon|doubt|feel"
    r"|appreciate)|(?P<MIGHT>would|could|should|might|maybe|probably)|(?P<A>an?)"
    r"|(?P<TALK>answer|question|idea|version|chat|conversation|message|suggestion|option|point|advice|reply|response"
    r"|joke)s?|(?P<ED>\w{3,}ed|went|got|bought|took|had|met|won|lost|ran|broke|left|quit|sold|grew|spent)"
    r"|(?P<ING>\w{3,}ing)"
)
_FUNCTION_WORDS = frozenset(
    "i my me we our am is are was were be been have has do did not will can to in at on of for with from and but so "  # noqa: SIM905
    "the as about by he she his her they what how up out".split()
)
_ADVERBS = frozenset(["really", "just", "actually", "also", "totally", "absolutely", "finally", "very", "literally"])
_FIRST_PERSON = frozenset(["i", "my", "me", "we", "our", "mine", "myself", "us"])
_VERBS = frozenset(["is", "are", "was", "were", "has", "have", "can", "will", "do", "ED", "LIKE"])
_PROPER_NOUN = lazy_compile(r"(?<=[a-z,] )[A-Z][a-z]")


class StatementLabel(IntEnum):
    """The index of each logit in a score vector. Some labels are conditional on another label."""

    KEEP = 0
    """A disclosure, whether lasting or temporary."""
    HEALTH = 1
    MAJOR = 2
    INSTRUCTION = 3
    SAFETY = 4
    """Given HEALTH: the user's own allergy, chronic condition or regular medicine."""
    ALLERGY = 5
    """Given SAFETY."""
    DEATH = 6
    """Given MAJOR, as are the next three."""
    SETBACK = 7
    MILESTONE = 8
    CHANGE = 9
    NOTE = 10
    """Given KEEP: a temporary state."""
    MOMENT = 11
    """Given NOTE: a state that lasts about an hour."""
    IDENTITY = 12
    """Given KEEP, as is DISTRESS."""
    DISTRESS = 13
    LASTING = 14
    """Understandable alone, and still worth recalling weeks later. It is only a logit: it selects KEEP."""


@dataclass(frozen=True)
class Features:
    structural: frozenset[str]
    content_words: list[str]
    """The words that are looked up in `DisclosureClassifier.topic`."""

    @property
    def is_personal(self) -> bool:
        """Whether the statement has a first-person word, or names a relative or a time."""
        return not self.structural.isdisjoint(("self", "other KIN", "other WHEN"))

    @property
    def scale(self) -> float:
        """Weight of each structural feature, normalized so that statement length doesn't bias the score."""
        return sqrt(TYPICAL_FEATURE_COUNT / len(self.structural))


@dataclass(frozen=True)
class EmbeddingHead:
    """The weights for one embedder."""

    form_weights: FloatArray
    centroids: FloatArray
    """Cluster centres of the training statements' embeddings."""
    weights: FloatArray
    """From `expand_vectors` to one logit per `StatementLabel`."""
    word_weights: FloatArray
    """From `pool_word_vectors` to one logit per `StatementLabel`."""
    name_weights: FloatArray
    """From a name's features to one logit per entity kind, and one for no entity."""


@dataclass(frozen=True)
class DisclosureClassifier:
    form: dict[str, int]
    """Maps a structural feature to its row of `form_weights`, here and in each head."""
    form_weights: FloatArray
    topic: dict[str, int]
    """Maps a word to its row of `topic_weights`, which fitting computes from the word's embedding."""
    topic_weights: FloatArray
    heads: dict[str, EmbeddingHead]
    """Keyed by embedder name."""
    places: frozenset[str]

    def score_words(self, features: Features) -> FloatArray:
        """Return one logit per `StatementLabel`, without an embedder."""
        rows = [self.topic[word] for word in features.content_words if word in self.topic]
        topic_scores: FloatArray = self.topic_weights.take(rows, 0).sum(0) / sqrt(len(rows) or 1)
        return self._score_form(features, self.form_weights) + topic_scores

    def score_embedding(self, features: Features, embedding: TextEmbedding, head: EmbeddingHead) -> FloatArray:
        scores: FloatArray = (
            self._score_form(features, head.form_weights)
            + expand_vectors(embedding.vector, head.centroids) @ head.weights
            + pool_word_vectors(embedding) @ head.word_weights
        )
        return scores

    def _score_form(self, features: Features, weights: FloatArray) -> FloatArray:
        rows = [self.form[name] for name in features.structural if name in self.form]
        scores: FloatArray = features.scale * weights.take(rows, 0).sum(0)
        return scores


def expand_vectors(vectors: FloatArray, centroids: FloatArray) -> FloatArray:
    """Append radial features to `vectors`, so that a linear model can give a label to a small region."""
    return np.concatenate([vectors, np.maximum(0, vectors @ centroids.T - MIN_CENTROID_SIMILARITY)], axis=-1)


def pool_word_vectors(embedding: TextEmbedding) -> FloatArray:
    """Return two concatenated unit vectors: the first word's, and the sum of the first-person words'.

    The text vector mostly encodes the topic. These contextual vectors encode what is said of the speaker, and whether
    the statement opens as a reply. Either is zero if there is no such word.
    """
    pooled = np.zeros((2, DIMENSIONS), np.float32)
    if embedding.words:
        rows = [row for row, word in enumerate(embedding.words) if _is_first_person(word)]
        pooled[:] = embedding.word_vectors[0], embedding.word_vectors[rows].sum(0)
        pooled /= np.maximum(np.linalg.norm(pooled, axis=1, keepdims=True), 1e-6)
    return pooled.ravel()


@lru_cache(maxsize=20_000)
def _is_first_person(word: str) -> bool:
    return normalize_text(word).partition(" ")[0] in _FIRST_PERSON


@cache
def load_classifier() -> DisclosureClassifier:
    data = json.loads((files("resources") / WEIGHTS_FILE).read_bytes())
    return DisclosureClassifier(
        form={name: row for row, name in enumerate(data["form"])},
        form_weights=_decode_matrix(data["form_weights"]),
        topic={word: row for row, word in enumerate(data["topic"])},
        topic_weights=_decode_matrix(data["topic_weights"]),
        heads={
            name: EmbeddingHead(**{field: _decode_matrix(matrix) for field, matrix in head.items()})
            for name, head in data["heads"].items()
        },
        places=frozenset(data["places"]),
    )


def _decode_matrix(matrix: dict[str, Any]) -> FloatArray:
    return np.frombuffer(b64decode(matrix["float16"]), "<f2").reshape(matrix["shape"]).astype(np.float32)


def extract_features(statement: str, vocabulary: Container[str]) -> Features:
    words = [word for word in normalize_text(statement).split() if word not in _ADVERBS]
    tags = [_get_word_class(word) for word in words]
    tag_runs = [tag for tag, previous in zip(tags, ["", *tags], strict=False) if tag != previous]
    person = "self" if _FIRST_PERSON.intersection(words) else "other"
    features = {"", person, f"{person} length {min(len(words), 18) // 2}", *words, *(f"{person} {tag}" for tag in tags)}
    features.update(map(" ".join, pairwise(["^", *words, "$"])))
    features.update(map(" ".join, pairwise(["^", *tag_runs, "$"])))
    features.update(" ".join(["^", *tag_runs[:length]]) for length in (2, 3, 4))
    for index, word in enumerate(words):
        if word in _FIRST_PERSON:
            features.update(" ".join(sequence[index : index + 3]) for sequence in (words, tags))
    if person == "other":
        features.add(f"other ^ {tags[0] if tags else ''}")
        # "Messi moved" has an explicit subject; "Moved to Miami" has an implicit "I".
        features.add(f"other has subject {any(tag in _VERBS for tag in tags[1:4]) and 'KIN' not in tags}")
    if _PROPER_NOUN.search(statement):
        features.add(f"{person} NAME")
    if not NEGATIONS.isdisjoint(words if statement.isascii() else [*words, *statement]):
        features.add("NEGATION")
    unknown_words = [word for word in words if len(word) > 1 and word not in vocabulary]
    if 4 * len(unknown_words) >= len(words):
        features.update(gram for word in unknown_words for gram in _split_word(word))
    return Features(frozenset(features), [word for word in words if word not in _FUNCTION_WORDS])


def _split_word(word: str) -> list[str]:
    """Return subword features, which stand in for the topic weights of rare and non-English words."""
    sizes = (1, 2, 3) if _UNSPACED_CHARACTER.search(word) else (4,)
    padded = f"<{word}>"
    return [f"#{padded[start : start + size]}" for size in sizes for start in range(len(padded) - size + 1)]


@lru_cache(maxsize=20_000)
def _get_word_class(word: str) -> str:
    if word in _FUNCTION_WORDS:
        return word
    match = _WORD_CLASSES.fullmatch(word)
    return (match and match.lastgroup) or "_"
