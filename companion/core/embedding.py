"""The embedder interface that recall uses: a text vector plus one vector per word."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from companion.core.ports import Embedder

DIMENSIONS = 384
FloatArray = NDArray[np.float32]


@dataclass(frozen=True)
class TextEmbedding:
    vector: FloatArray
    """The unit-length embedding of the whole text."""
    words: Sequence[str]
    """The words and punctuation marks, as tokenized by the model."""
    word_vectors: FloatArray
    """The contextual embedding of each of `words`, one per row."""
    is_script_supported: bool
    """False if the model doesn't support the text's script, so that all such texts embed alike."""


class WordEmbedder(Embedder, Protocol):
    def embed_with_words(self, texts: Sequence[str]) -> list[TextEmbedding]:
        """Return one TextEmbedding per text. Blocks and raises like `embed_texts`."""
