"""Turns the classifier's logits into labels, embedding only the statements that need it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from companion.core.embedding import FloatArray, TextEmbedding, WordEmbedder
from companion.core.errors import ModelError
from companion.memory.nlp.classifier import (
    DisclosureClassifier,
    EmbeddingHead,
    StatementLabel,
    extract_features,
    load_classifier,
)

log = logging.getLogger(__name__)

KEEP_THRESHOLD = 0.0
"""For the lasting score plus the largest margin by which a logit exceeds its `_CRITICAL_THRESHOLDS`."""
IMPORT_KEEP_THRESHOLD = 0.9
"""Higher, because an import adds hundreds of memories that the user doesn't see being noted."""
HEALTH_THRESHOLD = -0.5
"""Below zero because a missed allergy costs more than a false pin."""
IMPERSONAL_PENALTY = 1.0
"""Subtracted from the keep, lasting and health logits of a statement that is not `Features.is_personal`."""
KEEP_SHARE = 0.25
"""Of the `KEEP` logit in the lasting score. `LASTING` alone underrates terse facts such as "I smoke"."""
LEXICAL_SHARE = 0.4
NOTE_THRESHOLD = 0.5
"""Above zero because notes expire."""

_CRITICAL_THRESHOLDS = {
    StatementLabel.HEALTH: HEALTH_THRESHOLD,
    StatementLabel.MAJOR: 0.0,
    StatementLabel.INSTRUCTION: 0.0,
}
_AVERAGED_LABELS = [StatementLabel.KEEP, StatementLabel.LASTING, StatementLabel.HEALTH, StatementLabel.SAFETY]
"""An embedding mostly reflects the topic, so alone it mistakes a remark on food or skin care for a health fact."""
_EVENT_LABELS = StatementLabel.DEATH, StatementLabel.SETBACK, StatementLabel.MILESTONE, StatementLabel.CHANGE


@dataclass(frozen=True)
class EmbeddingPolicy:
    """A statement is embedded if a lexical logit exceeds its limit here."""

    min_lasting_score: float
    min_critical_score: float


EMBED_ALL = EmbeddingPolicy(-inf, -inf)
EMBED_LIKELY = EmbeddingPolicy(-1, -3)
EMBED_CRITICAL = EmbeddingPolicy(inf, -1.5)


@dataclass(frozen=True)
class StatementLabeller:
    model: DisclosureClassifier
    embedder: WordEmbedder | None = None
    policy: EmbeddingPolicy = EMBED_ALL
    keep_threshold: float = KEEP_THRESHOLD

    @property
    def head(self) -> EmbeddingHead | None:
        return self.model.heads.get(self.embedder.name) if self.embedder else None

    def label_statements(self, statements: Sequence[str]) -> list[frozenset[StatementLabel]]:
        """Return the labels of each of `statements`: none unless it is worth keeping. Blocking."""
        return [_select_labels(scores.tolist(), self.keep_threshold) for scores in self.score_statements(statements)]

    def score_statements(self, statements: Sequence[str]) -> list[FloatArray]:
        features = [extract_features(statement, self.model.topic) for statement in statements]
        scores = [self.model.score_words(item) for item in features]
        if head := self.head:
            indices = [index for index, item in enumerate(scores) if self._needs_embedding(item.tolist())]
            for index, embedding in zip(indices, self.embed_statements([statements[i] for i in indices]), strict=False):
                if embedding.is_script_supported:
                    lexical_scores = scores[index][_AVERAGED_LABELS]
                    scores[index] = self.model.score_embedding(features[index], embedding, head)
                    scores[index][_AVERAGED_LABELS] += LEXICAL_SHARE * (
                        lexical_scores - scores[index][_AVERAGED_LABELS]
                    )
        for item, item_scores in zip(features, scores, strict=True):
            if not item.is_personal:
                item_scores[[StatementLabel.KEEP, StatementLabel.LASTING, StatementLabel.HEALTH]] -= IMPERSONAL_PENALTY
        return scores

    def embed_statements(self, statements: Sequence[str]) -> list[TextEmbedding]:
        """Return one embedding per statement, or an empty list if the embedder is unavailable."""
        try:
            return self.embedder.embed_with_words(statements) if self.embedder and statements else []
        except ModelError as error:
            log.info("Detection is using lexical scores only; embedder error: %s", error.error_kind)
            return []

    def _needs_embedding(self, scores: list[float]) -> bool:
        critical_score = max(scores[label] for label in _CRITICAL_THRESHOLDS)
        return (
            scores[StatementLabel.LASTING] > self.policy.min_lasting_score
            or critical_score > self.policy.min_critical_score
        )


def label_lexically(text: str) -> frozenset[StatementLabel]:
    """Label `text` without an embedder, which is fast enough for use inside a transaction."""
    return StatementLabeller(load_classifier()).label_statements([text])[0]


def is_about_health(text: str) -> bool:
    """Like `label_lexically`, but also for a `text` that is not worth keeping."""
    return bool(
        StatementLabeller(load_classifier()).score_statements([text])[0][StatementLabel.HEALTH] > HEALTH_THRESHOLD
    )


def _select_labels(scores: list[float], keep_threshold: float) -> frozenset[StatementLabel]:
    margins = {label: scores[label] - threshold for label, threshold in _CRITICAL_THRESHOLDS.items()}
    labels = {label for label, margin in margins.items() if margin > 0}
    is_note = not labels and scores[StatementLabel.NOTE] > NOTE_THRESHOLD and scores[StatementLabel.KEEP] > 0
    lasting_score = KEEP_SHARE * scores[StatementLabel.KEEP] + (1 - KEEP_SHARE) * scores[StatementLabel.LASTING]
    if not is_note and lasting_score + max(0, *margins.values()) <= keep_threshold:
        return frozenset()
    if StatementLabel.MAJOR in labels:
        labels.add(max(_EVENT_LABELS, key=scores.__getitem__))
    if StatementLabel.HEALTH in labels and scores[StatementLabel.SAFETY] > 0:
        labels |= (
            {StatementLabel.SAFETY, StatementLabel.ALLERGY}
            if scores[StatementLabel.ALLERGY] > 0
            else {StatementLabel.SAFETY}
        )
    if is_note:
        labels = (
            {StatementLabel.NOTE, StatementLabel.MOMENT} if scores[StatementLabel.MOMENT] > 0 else {StatementLabel.NOTE}
        )
    labels.update(label for label in (StatementLabel.IDENTITY, StatementLabel.DISTRESS) if scores[label] > 0)
    return frozenset({StatementLabel.KEEP, *labels})
