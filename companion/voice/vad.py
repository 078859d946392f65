"""Voice activity detection: a frame is voiced if it has a pitch and is louder than the noise floor."""

from collections import deque

import numpy as np

from companion.core.types.voice import INPUT_SAMPLE_RATE, SAMPLE_BYTES, AudioClip

FRAME_SAMPLES = 480
FRAME_BYTES = FRAME_SAMPLES * SAMPLE_BYTES
FRAMES_PER_SECOND = INPUT_SAMPLE_RATE / FRAME_SAMPLES
MIN_VOICE_RMS = 0.002
MIN_SIGNAL_TO_NOISE = 2.0
PITCH_LAGS = np.arange(INPUT_SAMPLE_RATE // 400, INPUT_SAMPLE_RATE // 65)
MIN_PITCH_CORRELATION = 0.4
MIN_VOICED_FRAMES = 3
ONSET_FRAMES = 6
"""Speech starts when `MIN_VOICED_FRAMES` of this many consecutive frames are voiced."""
PRE_ROLL_FRAMES = round(0.5 * FRAMES_PER_SECOND)
END_SILENCE_FRAMES = round(0.9 * FRAMES_PER_SECOND)
NOISE_WINDOW_FRAMES = round(3 * FRAMES_PER_SECOND)
MAX_UTTERANCE_FRAMES = round(120 * FRAMES_PER_SECOND)


class VoiceActivityDetector:
    """Segments a stream of microphone samples into utterances."""

    def __init__(self) -> None:
        self._recent_rms: deque[float] = deque(maxlen=NOISE_WINDOW_FRAMES)
        self.reset()

    def reset(self) -> None:
        self.is_speech_active = False
        self._remainder = b""
        self._frames: list[bytes] = []
        self._voiced_flags: deque[bool] = deque(maxlen=END_SILENCE_FRAMES)

    def feed_samples(self, samples: bytes) -> list[AudioClip]:
        """Process `samples` and return the utterances that they complete."""
        samples = self._remainder + samples
        frames_end = len(samples) - len(samples) % FRAME_BYTES
        utterances = []
        for index, (rms, has_pitch) in enumerate(zip(*_analyze_frames(samples), strict=True)):
            self._recent_rms.append(rms)
            self._frames.append(samples[index * FRAME_BYTES : (index + 1) * FRAME_BYTES])
            self._voiced_flags.append(has_pitch and rms > _compute_threshold(min(self._recent_rms)))
            if not self.is_speech_active:
                del self._frames[:-PRE_ROLL_FRAMES]
                self.is_speech_active = sum(list(self._voiced_flags)[-ONSET_FRAMES:]) >= MIN_VOICED_FRAMES
            elif not any(self._voiced_flags) or len(self._frames) >= MAX_UTTERANCE_FRAMES:
                utterances.append(AudioClip(b"".join(self._frames)))
                self.reset()
        self._remainder = samples[frames_end:]
        return utterances


def has_voice(clip: AudioClip) -> bool:
    rms, has_pitch = _analyze_frames(clip.samples)
    if not len(rms):
        return False
    voiced_flags = has_pitch & (rms > _compute_threshold(np.percentile(rms, 5)))
    return bool(np.convolve(voiced_flags, np.ones(ONSET_FRAMES)).max() >= MIN_VOICED_FRAMES)


def to_floats(samples: bytes) -> np.ndarray:
    return np.frombuffer(samples, np.int16, len(samples) // SAMPLE_BYTES).astype(np.float32) / 2**15


def _compute_threshold(noise_floor: float) -> float:
    return max(MIN_VOICE_RMS, MIN_SIGNAL_TO_NOISE * noise_floor)


def _analyze_frames(samples: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Return the RMS of each complete frame, and whether the frame is periodic in the speech pitch range."""
    frames = to_floats(samples[: len(samples) - len(samples) % FRAME_BYTES]).reshape(-1, FRAME_SAMPLES)
    frames = frames - frames.mean(axis=1, keepdims=True)
    # Low-frequency noise correlates at every lag. Flattening the spectrum leaves the correlation from harmonics.
    spectrum = np.abs(np.fft.rfft(frames, 2 * FRAME_SAMPLES)) ** 1.5
    frequencies = np.fft.rfftfreq(2 * FRAME_SAMPLES, 1 / INPUT_SAMPLE_RATE)
    autocorrelation = np.fft.irfft(spectrum * (frequencies < 2000) * np.minimum(1, frequencies / 280) ** 2)
    # Compensate for the smaller overlap at long lags, which would penalize low-pitched voices.
    pitch_correlation = autocorrelation[:, PITCH_LAGS] / (1 - PITCH_LAGS / FRAME_SAMPLES) ** 0.7
    return frames.std(axis=1), pitch_correlation.max(axis=1) > MIN_PITCH_CORRELATION * autocorrelation[:, 0]
