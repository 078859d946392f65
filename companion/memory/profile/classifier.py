"""Linear classifier from a statement's embedding to its profile section and salience."""

import json
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from companion.core.embedding import FloatArray
from companion.core.types.memories import ProfileSection

WEIGHTS_FILE = "profile.json"
LABELS = (*ProfileSection, None)
"""None labels a statement that says nothing about the user."""
MIN_SECTION_SCORE = 0.3
MIN_INSTRUCTION_SCORE = 0.4
"""The persona obeys instructions, so a false positive costs more than in the other sections."""
CONFIDENCE_WEIGHT = 3
"""Salience rises with the section's score, so that a doubtful assignment ranks last."""
_INSTRUCTIONS_INDEX = LABELS.index(ProfileSection.INSTRUCTIONS)


class Prediction(NamedTuple):
    section: ProfileSection
    """The most likely section, even if `is_about_user` is False."""
    is_about_user: bool
    salience: float
    """About 1 for a defining fact, such as a job or a partner, and about -1 for a detail."""


@cache
def _load_weights() -> dict[str, FloatArray]:
    heads = json.loads((files("resources") / WEIGHTS_FILE).read_bytes())
    return {name: np.array(weights, np.float32) for name, weights in heads.items()}


def predict_sections(embedder_name: str, vectors: FloatArray) -> list[Prediction]:
    """Classify each row of `vectors`, which the embedder `embedder_name` produced."""
    weights = _load_weights()[embedder_name]
    outputs = np.einsum("ij,kj->ik", vectors, weights[:, :-1]) + weights[:, -1]
    scores, none_scores, saliences = outputs[:, :-2], outputs[:, -2], outputs[:, -1]
    scores[scores[:, _INSTRUCTIONS_INDEX] < MIN_INSTRUCTION_SCORE, _INSTRUCTIONS_INDEX] = -np.inf
    sections, best_scores = list(ProfileSection), scores.max(1)
    is_about_user = best_scores > np.maximum(none_scores, MIN_SECTION_SCORE)
    saliences = saliences + CONFIDENCE_WEIGHT * (best_scores - 0.5)
    return [
        Prediction(sections[index], bool(flag), round(float(salience), 3))
        for index, flag, salience in zip(scores.argmax(1), is_about_user, saliences, strict=True)
    ]
