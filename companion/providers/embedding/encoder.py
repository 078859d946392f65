"""Runs a sentence-transformers model. Its BERT network maps token ids to one vector per token."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

from companion.core.embedding import DIMENSIONS, FloatArray, TextEmbedding
from companion.core.text import UNSPACED_SCRIPTS, sanitize_text

MAX_TOKENS = 256
MAX_CHARACTERS = 4000
BATCH_TOKENS = 512

_match_word_characters = regex.compile(rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED_SCRIPTS}]]+", regex.VERSION1).fullmatch
_NON_LATIN_LETTER = regex.compile(r"[\p{L}--\p{Latin}]", regex.VERSION1)
_APOSTROPHES = ("'", "’")
HEAD_COUNT = 12


class SentenceEncoder:
    def __init__(self, weights: Path, tokenizer: Path, *, latin_only: bool) -> None:
        from tokenizers import Tokenizer, Truncation

        base_tokenizer = Tokenizer.from_file(str(tokenizer))
        base_tokenizer.padding, base_tokenizer.truncation = None, Truncation(MAX_TOKENS)
        self._tokenizer = base_tokenizer.compile()
        self._network = OnnxNetwork(weights) if weights.suffix == ".onnx" else SafetensorsNetwork(weights)
        self._latin_only = latin_only
        self._marks_word_starts = self._tokenizer.token_to_id("▁") is not None
        self._get_subword = cache(self._decode_token)

    def embed(self, texts: Sequence[str]) -> FloatArray:
        vectors = np.empty((len(texts), DIMENSIONS), np.float32)
        for row, _, states in self._run_batches(texts):
            vectors[row] = _mean_pool(states)
        return vectors

    def embed_with_words(self, texts: Sequence[str]) -> list[TextEmbedding]:
        embeddings = {}
        for row, ids, states in self._run_batches(texts):
            words, starts = self._merge_subwords(ids[1:-1])
            vectors = np.add.reduceat(states[1:-1], starts) if words else states[:0]
            embeddings[row] = TextEmbedding(_mean_pool(states), words, vectors, self._supports_script(texts[row]))
        return [embeddings[row] for row in range(len(texts))]

    def _run_batches(self, texts: Sequence[str]) -> Iterator[tuple[int, list[int], FloatArray]]:
        """Yield each text's index, token ids and hidden states. Batches have equal lengths, to avoid padding."""
        by_length: defaultdict[int, list[tuple[int, list[int]]]] = defaultdict(list)
        for row, text in enumerate(texts):
            ids = self._tokenizer.encode(sanitize_text(text[:MAX_CHARACTERS]), encode_special_tokens=True).ids
            by_length[len(ids)].append((row, ids))
        for length, group in by_length.items():
            batch_size = BATCH_TOKENS // length
            for start in range(0, len(group), batch_size):
                rows, batch = zip(*group[start : start + batch_size], strict=True)
                yield from zip(rows, batch, self._network(np.array(batch, np.int64)), strict=True)

    def _merge_subwords(self, ids: Sequence[int]) -> tuple[list[str], list[int]]:
        """Join subword tokens into words, and return the words and the index of each one's first token."""
        words: list[str] = []
        starts = []
        in_word = False
        for index, token in enumerate(ids):
            subword, is_word, is_continuation = self._get_subword(token)
            if in_word and (is_continuation or (is_word and len(subword) < 3 and words[-1].endswith(_APOSTROPHES))):
                words[-1] += subword
            else:
                words.append(subword)
                starts.append(index)
                in_word = is_word
        return words, starts

    def _decode_token(self, token: int) -> tuple[str, bool, bool]:
        """Return the text of `token`, whether it has only word characters, and whether it continues a word."""
        raw_token = self._tokenizer.id_to_token(token) or ""
        subword = "" if raw_token in ("[UNK]", "<unk>") else raw_token.removeprefix("##").removeprefix("▁")
        is_word = bool(_match_word_characters(subword))
        is_inner = not raw_token.startswith("▁") if self._marks_word_starts else raw_token.startswith("##")
        return subword, is_word, (is_word and is_inner) or subword in _APOSTROPHES

    def _supports_script(self, text: str) -> bool:
        return not self._latin_only or text.isascii() or 3 * len(_NON_LATIN_LETTER.findall(text)) < len(text)


def _mean_pool(states: FloatArray) -> FloatArray:
    total: FloatArray = states.sum(0)
    return total / np.linalg.norm(total)


class OnnxNetwork:
    def __init__(self, weights: Path) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # Bulk indexing runs one batch per core, which is faster than splitting one batch across cores.
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])

    def __call__(self, ids: NDArray[np.int64]) -> FloatArray:
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        states: FloatArray = self._session.run(None, inputs)[0]
        return states


class SafetensorsNetwork:
    """Runs the original weights with NumPy. The word embedding matrix, most of the file, stays on disk."""

    _WORD_EMBEDDINGS = "embeddings.word_embeddings.weight"

    def __init__(self, weights: Path) -> None:
        from safetensors import safe_open

        file: Any = safe_open(weights, "numpy")
        self._word_embeddings = file.get_slice(self._WORD_EMBEDDINGS)
        names = set(file.keys()) - {self._WORD_EMBEDDINGS}
        self._weights: dict[str, FloatArray] = {name: file.get_tensor(name) for name in names}
        self._layer_count = sum(name.endswith("intermediate.dense.bias") for name in self._weights)

    def __call__(self, ids: NDArray[np.int64]) -> FloatArray:
        states = np.array([[self._word_embeddings[token : token + 1][0] for token in text] for text in ids.tolist()])
        states += self._weights["embeddings.position_embeddings.weight"][: ids.shape[1]]
        states += self._weights["embeddings.token_type_embeddings.weight"][0]
        states = self._apply_layer_norm("embeddings", states)
        for index in range(self._layer_count):
            layer = f"encoder.layer.{index}"
            attention = self._apply_attention(f"{layer}.attention.self", states)
            states = self._add_residual(f"{layer}.attention.output", states, attention)
            activations = _apply_gelu(self._apply_dense(f"{layer}.intermediate.dense", states))
            states = self._add_residual(f"{layer}.output", states, activations)
        return states

    def _apply_attention(self, name: str, states: FloatArray) -> FloatArray:
        query, key, value = (
            self._apply_dense(f"{name}.{part}", states).reshape(*states.shape[:2], HEAD_COUNT, -1).swapaxes(1, 2)
            for part in ("query", "key", "value")
        )
        scores = query @ key.swapaxes(2, 3) / query.shape[-1] ** 0.5
        attention = np.exp(scores - scores.max(-1, keepdims=True))
        context: FloatArray = attention / attention.sum(-1, keepdims=True) @ value
        return context.swapaxes(1, 2).reshape(states.shape)

    def _add_residual(self, name: str, states: FloatArray, update: FloatArray) -> FloatArray:
        return self._apply_layer_norm(name, states + self._apply_dense(f"{name}.dense", update))

    def _apply_dense(self, name: str, states: FloatArray) -> FloatArray:
        rows = states.reshape(-1, states.shape[-1]) @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]
        return rows.reshape(*states.shape[:-1], -1)

    def _apply_layer_norm(self, name: str, states: FloatArray) -> FloatArray:
        scaled: FloatArray = (states - states.mean(-1, keepdims=True)) / np.sqrt(states.var(-1, keepdims=True) + 1e-12)
        return scaled * self._weights[f"{name}.LayerNorm.weight"] + self._weights[f"{name}.LayerNorm.bias"]


def _apply_gelu(x: FloatArray) -> FloatArray:
    activated: FloatArray = 0.5 * x * (1 + np.tanh(0.7978845608 * x * (1 + 0.044715 * x * x)))
    return activated
