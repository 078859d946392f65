"""Value types for speech synthesis and recognition: per-persona settings, audio clips and models."""

import io
import wave
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self

from pydantic import Field, ValidationError

from companion.core.i18n import tr
from companion.core.settings.sections import SettingsSection

HOSTED_RECOGNISER = "hosted"
"""The `recogniser` value that selects an OpenAI-compatible server instead of a catalogue model."""
AUTO_LANGUAGE = "auto"
INPUT_SAMPLE_RATE = 16_000
SAMPLE_BYTES = 2
AUDIO_SUFFIXES = (".wav", ".mp3", ".m4a", ".flac", ".ogg", ".opus")


class SpeechEngine(StrEnum):
    PIPER = "piper"
    SYSTEM = "system"
    OPENAI = "openai"
    FISH = "fish"


class SpeakMode(StrEnum):
    ASKED = "asked"
    TALKED = "talked"
    ALWAYS = "always"


class VoiceSettings(SettingsSection):
    when: SpeakMode = Field(
        default=SpeakMode.TALKED,
        title=tr("Speak replies"),
        description=tr("In hands-free talk they are always spoken."),
    )
    engine: SpeechEngine = Field(default=SpeechEngine.PIPER, title=tr("Engine"))
    piper_voice: str = Field(default="en_US-ljspeech-medium", title=tr("Voice"))
    """A catalogue id, or the path of an .onnx file."""
    system_voice: str = Field(default="", title=tr("Voice"), description=tr("It plays on the system's own speaker."))
    speech_url: str = Field(default="", title=tr("Address"), description=tr("What is spoken is sent there."))
    speech_model: str = Field(default="", title=tr("Model"), description=tr("As the server names it."))
    speech_voice: str = Field(default="", title=tr("Voice"), description=tr("As the server names it."))
    fish_url: str = Field(
        default="https://api.fish.audio", title=tr("Address"), description=tr("What is spoken is sent there.")
    )
    fish_voice: str = Field(default="", title=tr("Voice"), description=tr("A clone's id, or any public voice's."))
    speed: float = Field(default=1.0, ge=0.5, le=2.0, title=tr("Speed"))
    speaker: str = Field(default="", title=tr("Speaker"))
    recogniser: str = Field(
        default="base", title=tr("Recogniser"), description=tr("A larger one is slower, and makes fewer mistakes.")
    )
    transcription_url: str = Field(default="", title=tr("Address"), description=tr("What you say is sent there."))
    transcription_model: str = Field(default="", title=tr("Model"), description=tr("As the server names it."))
    language: str = Field(default="", title=tr("Language"), description=tr("Working it out is slower."))
    """A language code such as "en", or `AUTO_LANGUAGE`. Empty selects the system language."""
    microphone: str = Field(default="", title=tr("Microphone"))
    headphones: bool = Field(
        default=False,
        title=tr("I wear headphones"),
        description=tr("Hands-free talk then listens during a reply too, so that you can talk over it."),
    )

    @classmethod
    def from_stored(cls, values: dict[str, Any] | None) -> Self:
        """Validate `values`. A field made invalid by phrase erasure is reset to its default."""
        values = values or {}
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            invalid_fields = {detail["loc"][0] for detail in error.errors()}
            return cls.model_validate({name: value for name, value in values.items() if name not in invalid_fields})

    @property
    def synthesis_server_url(self) -> str | None:
        return {SpeechEngine.OPENAI: self.speech_url, SpeechEngine.FISH: self.fish_url}.get(self.engine)

    @property
    def transcription_server_url(self) -> str | None:
        return self.transcription_url if self.recogniser == HOSTED_RECOGNISER else None

    def dump_overrides(self) -> dict[str, object]:
        return self.model_dump(mode="json", exclude_defaults=True)


@dataclass(frozen=True)
class VoiceSettingsChanged:
    persona_id: int
    settings: VoiceSettings


@dataclass(frozen=True)
class AudioClip:
    """Mono 16-bit PCM audio."""

    samples: bytes
    sample_rate: int = INPUT_SAMPLE_RATE

    @property
    def duration_seconds(self) -> float:
        return len(self.samples) / SAMPLE_BYTES / self.sample_rate

    @classmethod
    def from_wav(cls, data: bytes) -> Self:
        """Decode the first channel of `data`. Raises ValueError unless `data` is 16-bit WAV."""
        try:
            with wave.open(io.BytesIO(data)) as file:
                if file.getsampwidth() != SAMPLE_BYTES or not file.getframerate():
                    raise ValueError(f"Expected 16-bit samples and a non-zero frame rate, got {file.getparams()}")
                samples = memoryview(file.readframes(len(data))).cast("h")
                return cls(samples[:: file.getnchannels()].tobytes(), file.getframerate())
        except (wave.Error, EOFError, TypeError) as error:
            raise ValueError(f"Audio data of {len(data)} bytes is not a valid WAV file") from error

    def to_wav(self) -> bytes:
        data = io.BytesIO()
        with wave.open(data, "wb") as file:
            file.setparams((1, SAMPLE_BYTES, self.sample_rate, 0, "NONE", ""))
            file.writeframes(self.samples)
        return data.getvalue()


@dataclass(frozen=True, kw_only=True)
class SpeechModel:
    id: str
    name: str
    megabytes: int
    repo: str
    source_files: tuple[str, ...]
    files: tuple[str, ...]
    """Files required at run time, the model first. Converted from `source_files` if the two differ."""


@dataclass(frozen=True)
class VoiceClone:
    id: str
    name: str
    is_ready: bool
