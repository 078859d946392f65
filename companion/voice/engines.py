"""Piper speech synthesis and Whisper transcription. Runs in a worker process."""

import json
import math
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from companion.core.errors import ModelError
from companion.core.i18n import tr
from companion.core.types.voice import AUTO_LANGUAGE, AudioClip
from companion.voice.vad import to_floats

if TYPE_CHECKING:
    from piper_tts import PiperVoice

MAX_THREADS = 4
SUPPORTED_PHONEME_TYPES = ("espeak", "text", "hebrew", "lithuanian", "rules")
"""Other phonemizers need extra libraries, which download models without confirmation."""
AUDIO_CTX_PER_SECOND = 50
MIN_AUDIO_CTX = 384
MAX_AUDIO_CTX = 1500


def synthesize_speech(model_path: Path, text: str, speed: float) -> AudioClip:
    from piper_tts import SynthesisConfig

    voice = _load_voice(model_path, model_path.stat().st_mtime_ns)
    chunks = voice.synthesize(text, SynthesisConfig(length_scale=voice.config.length_scale / speed))
    return AudioClip(b"".join(chunk.audio_int16_bytes for chunk in chunks), voice.config.sample_rate)


def transcribe_clip(model_path: Path, clip: AudioClip, language: str) -> str:
    recogniser = _load_recogniser(model_path, model_path.stat().st_mtime_ns)
    # Whisper processes 30 s of audio unless `audio_ctx` is smaller. Without a margin, it repeats text.
    required_ctx = math.ceil((clip.duration_seconds + 3) * AUDIO_CTX_PER_SECOND / 64) * 64
    audio_ctx = min(MAX_AUDIO_CTX, max(MIN_AUDIO_CTX, required_ctx))
    segments = recogniser.transcribe(to_floats(clip.samples), audio_ctx=audio_ctx, language=language or AUTO_LANGUAGE)
    return " ".join(segment.text for segment in segments)


@lru_cache(1)
def _load_voice(model_path: Path, _mtime_ns: int) -> "PiperVoice":
    import onnxruntime
    from piper_tts import PiperConfig, PiperVoice

    config = PiperConfig.from_dict(json.loads(Path(f"{model_path}.json").read_bytes()))
    if config.phoneme_type.value not in SUPPORTED_PHONEME_TYPES:
        raise ModelError(tr("This voice needs language tools that Companion doesn't have."), tr("Choose another."))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = min(MAX_THREADS, _count_cores())
    # Spin-waiting between sentences would slow the chat model, which is still generating.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return PiperVoice(onnxruntime.InferenceSession(model_path, options, ["CPUExecutionProvider"]), config)


@lru_cache(1)
def _load_recogniser(model_path: Path, _mtime_ns: int) -> Any:
    from pywhispercpp.model import Model

    # `Model` downloads a model unless its argument is an existing file.
    path = str(model_path.resolve(strict=True))
    # Its threads spin-wait, so leave one core free or any other process stalls them all.
    return Model(path, n_threads=min(MAX_THREADS, max(1, _count_cores() - 1)), no_context=True, print_progress=False)


def _count_cores() -> int:
    return min(psutil.cpu_count(logical=False) or 1, psutil.cpu_count() or 1)
