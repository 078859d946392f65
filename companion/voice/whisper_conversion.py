"""Converts the published Whisper weights to whisper.cpp's 8-bit model format."""

import json
import re
import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np

from companion.core.files import replace_atomically

WEIGHTS_FILE = "model.safetensors"
SOURCE_FILES = ("config.json", "preprocessor_config.json", "vocab.json", WEIGHTS_FILE)
MAGIC = b"lmgg"
_HYPERPARAMETERS = (
    *("vocab_size", "max_source_positions", "d_model", "encoder_attention_heads", "encoder_layers"),
    *("max_target_positions", "d_model", "decoder_attention_heads", "decoder_layers", "num_mel_bins"),
)
_TENSOR_RENAMES = {
    "layers": "blocks",
    "self_attn": "attn",
    "self_attn_layer_norm": "attn_ln",
    "encoder_attn": "cross_attn",
    "encoder_attn_layer_norm": "cross_attn_ln",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "final_layer_norm": "mlp_ln",
    "embed_tokens": "token_embedding",
    "embed_positions.weight": "positional_embedding",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
}
_RENAME_PATTERN = re.compile(rf"\b(?:{'|'.join(map(re.escape, _TENSOR_RENAMES))})\b")


def convert_to_ggml(source: Path, target: Path) -> None:
    """Write the model to `target`, then delete the weights in `source`, which are four times larger."""
    import gguf
    from safetensors.numpy import load_file

    config, features, vocabulary = (json.loads((source / name).read_bytes()) for name in SOURCE_FILES[:3])
    with replace_atomically(target) as temp_path, temp_path.open("wb") as file:
        file.write(MAGIC)
        file_type = gguf.GGML_QUANT_VERSION * 1000 + gguf.LlamaFileType.MOSTLY_Q8_0
        _write_int32s(file, *(config[name] for name in _HYPERPARAMETERS), file_type)
        filters = np.array(features["mel_filters"], "<f4")
        _write_int32s(file, *filters.shape)
        file.write(filters.tobytes())
        _write_vocabulary(file, vocabulary)
        for name, values in load_file(source / WEIGHTS_FILE).items():
            if name.startswith("model."):
                ggml_name = _RENAME_PATTERN.sub(lambda match: _TENSOR_RENAMES[match[0]], name.removeprefix("model."))
                _write_tensor(file, ggml_name, values)
    (source / WEIGHTS_FILE).unlink()


def _write_vocabulary(file: BinaryIO, vocabulary: dict[str, int]) -> None:
    from gguf.vocab import bytes_to_unicode

    bytes_by_char = {char: byte for byte, char in bytes_to_unicode().items()}
    _write_int32s(file, len(vocabulary))
    for token in sorted(vocabulary, key=vocabulary.__getitem__):
        _write_int32s(file, len(token))
        file.write(bytes(bytes_by_char[char] for char in token))


def _write_tensor(file: BinaryIO, name: str, values: np.ndarray) -> None:
    from gguf import GGMLQuantizationType as Kind
    from gguf import quantize

    dtype = {2: Kind.Q8_0, 3: Kind.F16}.get(values.ndim, Kind.F32) if name.endswith(".weight") else Kind.F32
    shape = (1, *values.shape) if re.search(r"conv\d\.bias", name) else values.shape[::-1]
    _write_int32s(file, len(shape), len(name), dtype, *shape)
    file.write(name.encode())
    file.write(quantize(values.astype(np.float32), dtype).tobytes())


def _write_int32s(file: BinaryIO, *numbers: int) -> None:
    file.write(struct.pack(f"<{len(numbers)}i", *numbers))
