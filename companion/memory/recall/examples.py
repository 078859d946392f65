"""The bundled example texts and the classifiers fitted to them for the current embedder."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from companion.core.embedding import FloatArray
from companion.core.ports import Embedder


@cache
def load_examples() -> dict[str, Any]:
    return tomllib.loads((files("resources") / "recall.toml").read_text("utf-8"))


class RidgeClassifier:
    """Ridge regression that separates the `is` and `is_not` examples of one section of recall.toml."""

    def __init__(self, embedder: Embedder, section: str, regularization: float) -> None:
        self._embedder = embedder
        self._section = section
        self._regularization = regularization
        self._models: dict[str, tuple[FloatArray, float]] = {}

    def __call__(self, vectors: FloatArray) -> FloatArray:
        """Return a score for each of `vectors`: positive for the `is` class, negative for `is_not`."""
        if (name := self._embedder.name) not in self._models:
            self._models[name] = self._fit_model()
        weights, bias = self._models[name]
        scores: FloatArray = np.einsum("...j,j->...", vectors, weights) - bias
        return scores

    def _fit_model(self) -> tuple[FloatArray, float]:
        texts = load_examples()[self._section]
        vectors = self._embedder.embed_texts(texts["is"] + texts["is_not"])
        labels = np.repeat([1, -1], [len(texts["is"]), len(texts["is_not"])])
        centred = vectors - vectors.mean(0)
        weights = centred.T @ np.linalg.solve(centred @ centred.T + self._regularization * np.eye(len(labels)), labels)
        return weights.astype(np.float32), float(vectors.mean(0) @ weights)
