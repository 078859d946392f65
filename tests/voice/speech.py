"""Synthesized speech for tests, and the download of the default speech models."""

import re
from functools import cache

from scipy.signal import resample_poly

from companion.core.paths import AppPaths
from companion.core.types.voice import INPUT_SAMPLE_RATE, AudioClip, VoiceSettings
from companion.providers.local.downloads import get_repo_directory
from companion.voice import engines
from companion.voice.catalogue import load_voices
from companion.voice.vad import to_floats

DEFAULT_SETTINGS = VoiceSettings(language="en")


async def download_default_models(voice):
    for model in voice.list_missing_models(DEFAULT_SETTINGS, speaking=True, listening=True):
        await voice.download_model(model, lambda _: None)


def get_voice_path():
    voice = load_voices()[DEFAULT_SETTINGS.piper_voice]
    return get_repo_directory(voice.repo, AppPaths.from_environment().models) / voice.files[0]


def make_clip(floats):
    return AudioClip((floats.clip(-1, 1) * 32767).astype("int16").tobytes())


@cache
def synthesize_clip(text):
    """Synthesize `text` at the microphone sample rate. Call `download_default_models` first."""
    from piper_tts import SynthesisConfig

    voice = engines._load_voice(get_voice_path(), 0)
    # With zero noise, Piper's output is deterministic.
    chunks = voice.synthesize(text, SynthesisConfig(noise_scale=0, noise_w_scale=0))
    samples = to_floats(b"".join(chunk.audio_int16_bytes for chunk in chunks))
    return make_clip(resample_poly(samples, INPUT_SAMPLE_RATE, voice.config.sample_rate) / 2)


def split_words(text):
    return re.findall(r"[a-z']+", text.lower())


def compute_word_recall(expected, actual):
    """Return the fraction of the words in `expected` that occur in `actual`."""
    return sum(word in split_words(actual) for word in split_words(expected)) / len(split_words(expected))
