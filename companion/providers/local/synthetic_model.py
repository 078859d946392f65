"""Writes a sparse GGUF file of zero weights, which costs llama.cpp the same time and memory as a trained model."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

HEAD_SIZE = 128
_SPECIAL_TOKENS = ("<unk>", "<s>", "</s>")


@dataclass(frozen=True, kw_only=True)
class ModelShape:
    layer_count: int
    width: int
    feed_forward_width: int
    head_count: int
    kv_head_count: int
    vocabulary_size: int = 320
    quantization: str = "Q4_0"


def write_synthetic_model(path: Path, shape: ModelShape) -> None:
    import gguf
    import numpy as np

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(32_768)
    writer.add_block_count(shape.layer_count)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.feed_forward_width)
    writer.add_head_count(shape.head_count)
    writer.add_head_count_kv(shape.kv_head_count)
    writer.add_key_length(HEAD_SIZE)
    writer.add_value_length(HEAD_SIZE)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    tokens = [*_SPECIAL_TOKENS, *(f"<0x{byte:02X}>" for byte in range(256))]
    types = [gguf.TokenType.CONTROL] * len(_SPECIAL_TOKENS) + [gguf.TokenType.BYTE] * 256
    filler_ids = range(len(tokens), shape.vocabulary_size)
    writer.add_token_list(tokens + [f"t{token_id}" for token_id in filler_ids])
    writer.add_token_types(types + [gguf.TokenType.NORMAL] * len(filler_ids))
    data_size = 0
    for name, dimensions in _list_tensor_shapes(shape).items():
        type_name = "F32" if len(dimensions) == 1 else "Q8_0" if name == "token_embd" else shape.quantization
        tensor_type = gguf.GGMLQuantizationType[type_name]
        size = math.prod(gguf.quant_shape_to_byte_shape(dimensions, tensor_type))
        writer.add_tensor_info(f"{name}.weight", dimensions, np.dtype("float32"), size, tensor_type)
        data_size += size + writer.data_alignment
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    os.truncate(path, path.stat().st_size + data_size)


def _list_tensor_shapes(shape: ModelShape) -> dict[str, tuple[int, ...]]:
    width, query_width, kv_width = shape.width, shape.head_count * HEAD_SIZE, shape.kv_head_count * HEAD_SIZE
    layer: dict[str, tuple[int, ...]] = {
        "attn_norm": (width,),
        "attn_q": (query_width, width),
        "attn_k": (kv_width, width),
        "attn_v": (kv_width, width),
        "attn_output": (width, query_width),
        "ffn_norm": (width,),
        "ffn_gate": (shape.feed_forward_width, width),
        "ffn_up": (shape.feed_forward_width, width),
        "ffn_down": (width, shape.feed_forward_width),
    }
    layers = {f"blk.{index}.{name}": size for index in range(shape.layer_count) for name, size in layer.items()}
    return {"token_embd": (shape.vocabulary_size, width), "output_norm": (width,)} | layers
