"""Runs the llama.cpp server in the built-in model's child process."""

from pathlib import Path
from typing import Any

from companion.providers.local.backends import load_backend
from companion.providers.local.processor import choose_thread_count

CHAT_SLOT = 0
BACKGROUND_SLOT = 1
"""Each slot has its own KV cache, so a background request does not evict the chat's cached prefix."""

# A batch cannot be interrupted, so its size bounds how long background work can delay a turn.
CPU_BATCH_SIZE = 32
GPU_BATCH_SIZE = 256

PROMPT_CACHE_MIB = 384
"""Keeps the prompts that a slot evicts, so that alternating background jobs don't re-evaluate their prefixes."""

LARGE_MODEL_BYTES = 2_200_000_000
"""From this file size on, caches are quantized. That halves them, and slows prefill on a CPU."""
IDLE_SECONDS = 1800
"""After this long without a request, the server frees the model. The next request loads it again."""
DEFAULT_TEMPERATURE = 0.7
"""llama.cpp replaces this with the GGUF file's own temperature, if it has one."""

_running_servers: list[object] = []


def start_server(
    model_file: str, context_size: int, key: str, backend: Path | None = None, idle_seconds: int = IDLE_SECONDS
) -> str:
    """Load `model_file`, start the server and return its URL."""
    return str(create_server(model_file, context_size, key, backend, idle_seconds).listening_address)


def create_server(
    model_file: str, context_size: int, key: str, backend: Path | None, idle_seconds: int = IDLE_SECONDS
) -> Any:
    load_backend(backend)
    import xllamacpp

    is_large = Path(model_file).stat().st_size >= LARGE_MODEL_BYTES
    try:
        server = xllamacpp.Server(_build_options(model_file, context_size, key, idle_seconds, is_large))
    except RuntimeError:
        if not is_large:
            raise
        # Some head sizes don't allow a quantized cache.
        server = xllamacpp.Server(_build_options(model_file, context_size, key, idle_seconds, quantize_cache=False))
    _running_servers.append(server)
    return server


def _build_options(model_file: str, context_size: int, key: str, idle_seconds: int, quantize_cache: bool) -> Any:
    import xllamacpp

    options = xllamacpp.CommonParams()
    options.model.path = model_file
    options.model_alias = {"builtin"}
    options.n_parallel = 2
    options.n_ctx = context_size * options.n_parallel
    options.kv_unified = False
    options.cache_ram_mib = PROMPT_CACHE_MIB
    options.cache_idle_slots = False
    # A model with recurrent or sliding-window layers can only rewind to a checkpoint, so each turn needs one.
    options.n_ctx_checkpoints = 4
    options.checkpoint_min_step = 0
    on_gpu = any("GPU" in device["type"].name for device in xllamacpp.get_device_info())
    options.n_batch = options.n_ubatch = GPU_BATCH_SIZE if on_gpu else CPU_BATCH_SIZE
    if not on_gpu:
        # The CPU kernels repack the weights, so a memory-mapped file would be resident twice.
        options.load_mode = xllamacpp.llama_load_mode.LLAMA_LOAD_MODE_NONE
    if quantize_cache:
        options.cache_type_k = options.cache_type_v = xllamacpp.ggml_type.GGML_TYPE_Q8_0
        options.cache_ram_mib = PROMPT_CACHE_MIB // 2
        # A quantized value cache requires flash attention.
        options.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_ENABLED
    elif not on_gpu:
        # On a CPU, flash attention is slower for batches of this size.
        options.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    options.cpuparams.n_threads = options.cpuparams_batch.n_threads = choose_thread_count()
    options.warmup = False
    options.sleep_idle_seconds = idle_seconds
    options.sampling.temp = DEFAULT_TEMPERATURE

    options.hostnames = ["127.0.0.1"]
    options.port = 0
    options.api_keys = [key]
    options.cors_origins = "http://companion.invalid"
    options.offline = True
    options.ui = options.endpoint_slots = options.endpoint_metrics = options.endpoint_props = False
    options.n_threads_http = 4
    return options
