"""Converts the published weights of a SmolLM2 or SmolLM3 model to a quantized GGUF file."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from companion.core.files import replace_atomically

if TYPE_CHECKING:
    from gguf import GGUFWriter

SOURCE_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")


MIN_Q4_HIDDEN_SIZE = 2048
"""Narrower models lose too much at 4 bits, so they use Q8_0. Embeddings always do."""
_PRE_TOKENIZERS = {"llama": "smollm", "smollm3": "smaug-bpe"}
"""By `model_type` in config.json, which is also llama.cpp's name for the architecture."""


def convert_to_gguf(source: Path, target: Path) -> None:
    import gguf

    config, tokenizer = (json.loads((source / name).read_bytes()) for name in SOURCE_FILES[:2])
    quantization = "Q4_0" if config["hidden_size"] >= MIN_Q4_HIDDEN_SIZE else "Q8_0"
    target.parent.mkdir(parents=True, exist_ok=True)
    with replace_atomically(target) as temp_path:
        writer = gguf.GGUFWriter(temp_path, config["model_type"])
        writer.add_name(target.stem)
        writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{quantization}"])
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        writer.add_chat_template(_read_chat_template(source))
        writer.add_tokenizer_pre(_PRE_TOKENIZERS[config["model_type"]])
        _add_hyperparameters(writer, config)
        _add_vocabulary(writer, config, tokenizer)
        _add_weights(writer, config, source, quantization)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


def _read_chat_template(source: Path) -> str:
    if (template_path := source / "chat_template.jinja").is_file():
        return template_path.read_text("utf-8")
    return str(json.loads((source / "tokenizer_config.json").read_bytes())["chat_template"])


def _add_hyperparameters(writer: "GGUFWriter", config: dict[str, Any]) -> None:
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(_get_head_size(config))
    writer.add_rope_freq_base(config["rope_theta"])


def _add_vocabulary(writer: "GGUFWriter", config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    from gguf import TokenType

    tokens_by_id = {token_id: token for token, token_id in tokenizer["model"]["vocab"].items()}
    added_tokens = tokenizer["added_tokens"]
    tokens_by_id |= {entry["id"]: entry["content"] for entry in added_tokens}
    types_by_id = {
        entry["id"]: TokenType.CONTROL if entry["special"] else TokenType.USER_DEFINED for entry in added_tokens
    }
    token_ids = range(len(tokens_by_id))
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list([tokens_by_id[token_id] for token_id in token_ids])
    writer.add_token_types([types_by_id.get(token_id, TokenType.NORMAL) for token_id in token_ids])
    merges = tokenizer["model"]["merges"]
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_add_bos_token(False)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_pad_token_id(config["pad_token_id"])


def _read_tensors(source: Path) -> Iterator[tuple[str, Any]]:
    """Yield the float32 tensors of every shard in `source`, one at a time to bound memory use."""
    import ml_dtypes  # noqa: F401  Registers bfloat16, the dtype of the weights, with numpy.
    from safetensors import safe_open

    for path in sorted(source.glob("*.safetensors")):
        with safe_open(path, "numpy") as tensors:
            names = tensors.keys()
            yield from ((name, tensors.get_tensor(name).astype("float32")) for name in names)


def _add_weights(writer: "GGUFWriter", config: dict[str, Any], source: Path, quantization: str) -> None:
    import gguf

    # SmolLM3 names its tensors as Llama does.
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, values in _read_tensors(source):
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # For RoPE, Transformers pairs the two halves of each head, while llama.cpp pairs adjacent rows.
            halves = values.reshape(-1, 2, _get_head_size(config) // 2, values.shape[1])
            values = halves.transpose(0, 2, 1, 3).reshape(values.shape)
        type_name = "F32" if values.ndim == 1 else "Q8_0" if "embed_tokens" in name else quantization
        dtype = gguf.GGMLQuantizationType[type_name]
        prefix, _, suffix = name.rpartition(".")
        writer.add_tensor(f"{names[prefix]}.{suffix}", gguf.quantize(values, dtype), raw_dtype=dtype)


def _get_head_size(config: dict[str, Any]) -> int:
    return int(config["hidden_size"] // config["num_attention_heads"])
