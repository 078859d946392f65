"""A character n-gram classifier that decides cheaply, in many languages, whether a model should read a text."""

import re
import tomllib
from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from importlib.resources import files

import numpy as np
import regex

from companion.core.embedding import FloatArray
from companion.core.patterns import lazy_compile
from companion.core.sentences import split_sentences
from companion.core.types.requests import RequestKind
from companion.memory.text.tokens import BIGRAM_SCRIPTS, tokenize_for_search
from companion.requests import patterns

EXAMPLES_FILE = "requests.toml"
RIDGE_PENALTY = 3.0
LIKELY_SCORE = 0.5
"""From this gate score, the model reads a message before the reply."""
POSSIBLE_SCORE = 0.25
"""From this gate score, or if the text is not English, the model checks it after the reply."""
_PLAIN_CLAIM = lazy_compile(
    r"\bi(?:['’]ll| will| shall|['’]m going to)(?! not| never)(?: \w+){0,3} (?:remind you|you an? reminder)\b"
    r"|\bi(?:['’]ve| have|['’]ll| will)? (?:just )?(?:set|added|created|scheduled)(?: \w+){1,3} reminder\b"
    r"|(?<!no )\breminder (?:is |has been )?(?:now |all )?(?:set|scheduled)\b",
    re.IGNORECASE,
)
_BIGRAM_SCRIPT = regex.compile(f"[{BIGRAM_SCRIPTS}]")


class TextClass(StrEnum):
    """The names are keys in `EXAMPLES_FILE`, whose "other" examples belong to no class."""

    REMINDER = "reminder"
    FORGET = "forget"
    REMEMBER = "remember"
    CLAIM = "claim"
    """A reply's statement that it will remind the user."""


_KINDS_BY_CLASS = {
    TextClass.REMINDER: RequestKind.REMIND,
    TextClass.FORGET: RequestKind.FORGET,
    TextClass.REMEMBER: RequestKind.REMEMBER,
}


@dataclass(frozen=True)
class GateResult:
    score: float
    kind: RequestKind
    span: tuple[int, int]


@dataclass(frozen=True)
class RequestGate:
    feature_indexes: dict[str, int]
    weights: FloatArray
    """One row per feature and one column per `TextClass`."""

    def score_text(self, text: str) -> dict[TextClass, float]:
        """Return each class's score, which is near 1 for a typical member and near 0 for other text."""
        indexes = [self.feature_indexes[name] for name in _extract_features(text) if name in self.feature_indexes]
        return dict(zip(TextClass, self.weights[indexes].sum(axis=0).tolist(), strict=True))


@cache
def load_gate() -> RequestGate:
    """Fit ridge regression on the examples, in its dual form because features outnumber examples."""
    examples = tomllib.loads((files("resources") / EXAMPLES_FILE).read_text("utf-8"))
    labelled = [(label, _extract_features(line)) for label, text in examples.items() for line in text.splitlines()]
    counts = Counter(name for _, features in labelled for name in features)
    feature_indexes = {name: index for index, name in enumerate(sorted(name for name in counts if counts[name] > 1))}
    inputs = np.zeros((len(labelled), len(feature_indexes)), np.float32)
    for row, (_, features) in enumerate(labelled):
        inputs[row, [feature_indexes[name] for name in features if name in feature_indexes]] = 1
    labels = np.array([[label == text_class for text_class in TextClass] for label, _ in labelled], np.float32)
    kernel = inputs @ inputs.T + RIDGE_PENALTY * np.eye(len(labelled), dtype=np.float32)
    return RequestGate(feature_indexes, inputs.T @ np.linalg.solve(kernel, labels))


def score_message(text: str) -> GateResult:
    masked, gate = patterns.mask_quotations(text), load_gate()
    candidates = (
        GateResult(score, _KINDS_BY_CLASS[text_class], span)
        for span in patterns.list_readable_spans(text)
        for text_class, score in gate.score_text(masked[slice(*span)]).items()
        if text_class in _KINDS_BY_CLASS
    )
    return max(candidates, key=lambda item: item.score, default=GateResult(0, RequestKind.REMIND, (0, len(text))))


def list_possible_claims(reply_text: str) -> list[tuple[str, bool]]:
    """Return the sentences that may promise a reminder, likeliest first, and whether each plainly does."""
    gate = load_gate()
    sentences = [sentence for sentence in split_sentences(reply_text) if not sentence.endswith(("?", "？"))]
    scores = {sentence: gate.score_text(sentence)[TextClass.CLAIM] for sentence in sentences}
    claims = [(sentence, bool(_PLAIN_CLAIM.search(sentence))) for sentence in sorted(scores, key=lambda s: -scores[s])]
    return [(sentence, is_plain) for sentence, is_plain in claims if is_plain or scores[sentence] >= POSSIBLE_SCORE]


def _extract_features(text: str) -> set[str]:
    joined = f" {' '.join(tokenize_for_search(text))} "
    lengths = (2, 3, 4) if _BIGRAM_SCRIPT.search(joined) else (6, 7, 9)
    return {joined[start : start + length] for length in lengths for start in range(len(joined) - length + 1)}
