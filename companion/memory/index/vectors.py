"""Stored vector format: one byte per dimension for the text embedding, one bit per dimension for each word."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from companion.core.embedding import DIMENSIONS, FloatArray, TextEmbedding
from companion.memory.index.flags import FIRST_PERSON, SECOND_PERSON
from companion.memory.text.terms import extract_content_terms
from companion.memory.text.tokens import tokenize_for_search
from companion.store.sql import IN_JSON, execute_sql, to_json_array
from companion.store.transaction import Snapshot

WORD_DTYPE = np.dtype([("signs", "<u8", DIMENSIONS // 64), ("sentence", np.uint8)])
_SENTENCE_ENDS = frozenset(".!?。！？[]")


class SentenceFlag(IntEnum):
    """Bit flags for the type of sentence that contains a word."""

    QUESTION = 1
    IN_FIRST_PERSON = 2
    IN_SECOND_PERSON = 4


class PackedEmbedding(NamedTuple):
    text_vector: bytes
    word_vectors: bytes


def pack_embedding(embedding: TextEmbedding) -> PackedEmbedding:
    indices = [index for index, word in enumerate(embedding.words) if _classify_word(word)[0]]
    records = np.empty(len(indices), WORD_DTYPE)
    records["signs"] = pack_bits(embedding.word_vectors[indices] > 0)
    records["sentence"] = _compute_sentence_flags(embedding.words)[indices]
    quantized = np.round(embedding.vector * (127 / np.abs(embedding.vector).max())).astype(np.int8)
    return PackedEmbedding(quantized.tobytes(), records.tobytes())


def pack_bits(booleans: NDArray[np.bool]) -> NDArray[np.uint64]:
    return np.packbits(booleans, axis=1).view("<u8")


def unpack_vectors(packed: Iterable[bytes]) -> FloatArray:
    """Decode the quantized vectors in `packed` to a matrix of unit row vectors."""
    rows = np.frombuffer(b"".join(packed), np.int8).reshape(-1, DIMENSIONS).astype(np.float32)
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return rows


def load_embeddings(db: Snapshot, ids: Sequence[int]) -> dict[int, PackedEmbedding | None]:
    """Return embeddings by segment id: None if not yet embedded, and no entry if the segment was deleted."""
    query = f"SELECT id, stage, meaning, words FROM segment LEFT JOIN vector USING (id) WHERE id {IN_JSON}"
    return {row[0]: PackedEmbedding(*row[2:]) if row[1] else None for row in execute_sql(db, query, to_json_array(ids))}


def _compute_sentence_flags(tokens: Sequence[str]) -> NDArray[np.uint8]:
    result = np.zeros(len(tokens), np.uint8)
    start = flags = 0
    for end, word in enumerate(tokens, 1):
        flags |= _classify_word(word)[1]
        if word in _SENTENCE_ENDS or end == len(tokens):
            result[start:end] = (
                flags & ~SentenceFlag.IN_SECOND_PERSON if flags & SentenceFlag.IN_FIRST_PERSON else flags
            )
            start, flags = end, 0
    return result


@lru_cache(50_000)
def _classify_word(word: str) -> tuple[bool, int]:
    """Return whether `word` is a content word, and the SentenceFlag bits that it implies."""
    tokens = tokenize_for_search(word)
    return bool(extract_content_terms(word)), (
        SentenceFlag.QUESTION * (word in ("?", "？"))
        | SentenceFlag.IN_FIRST_PERSON * (not FIRST_PERSON.isdisjoint(tokens))
        | SentenceFlag.IN_SECOND_PERSON * (not SECOND_PERSON.isdisjoint(tokens))
    )
