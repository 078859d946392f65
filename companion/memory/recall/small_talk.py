"""Detects small talk, for which recall is skipped."""

import re
from contextlib import suppress
from functools import cache

from companion.core.embedding import WordEmbedder
from companion.core.errors import ModelError
from companion.memory.recall.examples import RidgeClassifier, load_examples
from companion.memory.text.terms import is_stop_word
from companion.memory.text.tokens import tokenize_for_search

MAX_WORDS = 5
SCORE_THRESHOLD = 0.2

_REPEATED_CHARS = re.compile(r"(.)\1+")
_LAUGH = re.compile(r"[ab]?(?:h[aei])+h?|(?:lo)+l")
_FACT_QUESTION = re.compile(r"\b(?:(?:what|why)\b.*\b(?:i|my|we|our)|who|where|when|which)\b")
_NAME = re.compile(r"\w,? [A-Z][a-z]")


def is_phatic(word: str) -> bool:
    collapsed = _REPEATED_CHARS.sub(r"\1", word)
    return collapsed in _load_phatic_words() or bool(_LAUGH.fullmatch(collapsed)) or not any(map(str.isalnum, word))


class SmallTalkDetector:
    """Checks a word list first, then a regression on example texts for other phrasings and languages."""

    def __init__(self, embedder: WordEmbedder) -> None:
        self._embedder = embedder
        self._classifier = RidgeClassifier(embedder, "small_talk", 1)

    def is_small_talk(self, text: str) -> bool:
        tokens = tokenize_for_search(text)
        if _FACT_QUESTION.search(" ".join(tokens)):
            return False
        if all((is_stop_word(word) and word != "my") or is_phatic(word) for word in tokens):
            return True
        if len(tokens) <= MAX_WORDS and not _NAME.search(text):
            with suppress(ModelError):
                (embedding,) = self._embedder.embed_with_words([text])
                return embedding.is_script_supported and bool(self._classifier(embedding.vector) > SCORE_THRESHOLD)
        return False


@cache
def _load_phatic_words() -> frozenset[str]:
    return frozenset(
        _REPEATED_CHARS.sub(r"\1", word) for word in tokenize_for_search(load_examples()["small_talk"]["words"])
    )
