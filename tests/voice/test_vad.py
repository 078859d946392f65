import numpy as np
import pytest
from scipy.signal import lfilter

from companion.core.types.voice import INPUT_SAMPLE_RATE
from companion.voice.vad import VoiceActivityDetector, has_voice, to_floats
from tests.voice.speech import make_clip, synthesize_clip

SILENCE = np.zeros(INPUT_SAMPLE_RATE)
WHITE_NOISE = np.random.default_rng(1).normal(size=3 * INPUT_SAMPLE_RATE)
NOISES = {
    "silence": SILENCE,
    "hiss": np.concatenate([SILENCE, WHITE_NOISE / 10, SILENCE]),
    "wind": np.concatenate([SILENCE, lfilter([0.01], [1, -0.995], WHITE_NOISE), SILENCE]),
    "hum": np.sin(np.arange(4 * INPUT_SAMPLE_RATE) * 2 * np.pi * 120 / INPUT_SAMPLE_RATE) / 10,
    "typing": np.tile(np.concatenate([SILENCE[:2000], WHITE_NOISE[:200] / 3]), 20),
}


def detect_utterances(floats):
    detector, samples = VoiceActivityDetector(), make_clip(floats).samples
    return [
        clip for start in range(0, len(samples), 1234) for clip in detector.feed_samples(samples[start : start + 1234])
    ]


@pytest.mark.parametrize("name", NOISES)
def test_noise_is_not_detected_as_voice(name):
    assert not has_voice(make_clip(NOISES[name]))
    assert detect_utterances(np.concatenate([NOISES[name], SILENCE, SILENCE])) == []


@pytest.mark.parametrize(("gain", "noise"), [(1, 0), (0.05, 0.0005), (1, 0.015)])
def test_detector_splits_utterances_only_at_long_pauses(voice, gain, noise):
    sentence, word = (
        to_floats(synthesize_clip(text).samples) * gain for text in ("My sister is coming to visit.", "Yes.")
    )
    signal = np.concatenate([SILENCE, sentence, SILENCE[:4000], sentence, SILENCE, SILENCE, word, SILENCE, SILENCE])
    first_clip, second_clip = detect_utterances(signal + np.resize(WHITE_NOISE, len(signal)) * noise)
    assert first_clip.duration_seconds > 2 * len(sentence) / INPUT_SAMPLE_RATE
    assert has_voice(first_clip)
    assert has_voice(second_clip)
