"""Audio devices. QtMultimedia is imported lazily, because its system libraries may be missing."""

import asyncio
import importlib
import sys
import time
from collections.abc import Iterable
from enum import Enum
from typing import TYPE_CHECKING

from PySide6.QtCore import QLoggingCategory

from companion.core.errors import CompanionError
from companion.core.i18n import tr
from companion.core.types.voice import INPUT_SAMPLE_RATE, VoiceSettings

if TYPE_CHECKING:
    from PySide6.QtMultimedia import QAudioDevice, QAudioFormat

PROBE_INTERVAL_SECONDS = 0.3


class AudioError(CompanionError):
    """An audio device or the audio library is unavailable."""


class AudioDeviceKind(Enum):
    SPEAKER = "speaker"
    MICROPHONE = "microphone"

    def make_missing_error(self) -> AudioError:
        if self is AudioDeviceKind.SPEAKER:
            return AudioError(tr("No speaker was found."), tr("Plug one in to hear replies."))
        return AudioError(tr("No microphone was found."), tr("Plug one in to talk aloud."))

    def make_disconnected_error(self) -> AudioError:
        advice = tr("Check it, or choose another in Settings, under Voice.")
        if self is AudioDeviceKind.SPEAKER:
            return AudioError(tr("The speaker is unplugged or can't be opened."), advice)
        return AudioError(tr("The microphone is unplugged or can't be opened."), advice)


async def load_qt_module(module: str = "QtMultimedia") -> None:
    await asyncio.to_thread(_import_qt_module, module)


async def initialize_audio() -> None:
    """Call before loading a model: Qt's first device query loads libraries, and would block on the model's loading."""
    await list_device_names(AudioDeviceKind.SPEAKER)


async def list_device_names(kind: AudioDeviceKind) -> dict[str, str]:
    """Return the description of each device of `kind`, by device id."""
    await load_qt_module()
    return {device_id: device.description() for device_id, device in _list_devices(kind).items()}


def find_device(kind: AudioDeviceKind, device_id: str) -> "QAudioDevice":
    """Return the device `device_id`, or the default if it is empty. Never falls back: headphones may be for privacy."""
    available_devices = _list_devices(kind)
    if not available_devices:
        raise kind.make_missing_error()
    if not device_id:
        return max(available_devices.values(), key=lambda device: device.isDefault())
    if device_id not in available_devices:
        raise kind.make_disconnected_error()
    return available_devices[device_id]


class AudioDeviceMonitor:
    """Detects that a device in use is unplugged, since the sound server silently reroutes its stream."""

    def __init__(self, kind: AudioDeviceKind, device: "QAudioDevice") -> None:
        self._kind = kind
        self._device_id = _get_device_id(device)
        self._last_probe_time = time.monotonic()

    def check_connected(self) -> None:
        from PySide6.QtMultimedia import QAudioSink, QAudioSource

        if (device := _list_devices(self._kind).get(self._device_id)) is None:
            raise self._kind.make_disconnected_error()
        # On PulseAudio, Qt still lists an unplugged non-default device. Only opening it reveals the removal.
        is_probe_due = time.monotonic() - self._last_probe_time > PROBE_INTERVAL_SECONDS
        if sys.platform == "linux" and not device.isDefault() and is_probe_due:
            self._last_probe_time = time.monotonic()
            stream_class = QAudioSink if self._kind is AudioDeviceKind.SPEAKER else QAudioSource
            probe = stream_class(device, create_mono_format(INPUT_SAMPLE_RATE))
            if not probe.start():
                raise self._kind.make_disconnected_error()
            probe.reset()


def create_mono_format(sample_rate: int) -> "QAudioFormat":
    from PySide6.QtMultimedia import QAudioFormat

    audio_format = QAudioFormat()
    audio_format.setSampleRate(sample_rate)
    audio_format.setChannelCount(1)
    audio_format.setSampleFormat(QAudioFormat.SampleFormat.Int16)
    return audio_format


def list_device_problems(persona_settings: Iterable[VoiceSettings] = ()) -> list[str]:
    """Return error messages for the default devices and those in `persona_settings`. Needs a QCoreApplication."""
    try:
        _import_qt_module("QtMultimedia")
    except AudioError as error:
        return [str(error)]
    problems = []
    for settings in (VoiceSettings(), *persona_settings):
        for kind in AudioDeviceKind:
            try:
                find_device(kind, getattr(settings, kind.value))
            except AudioError as error:
                problems.append(str(error))
    return list(dict.fromkeys(problems))


def _import_qt_module(module: str) -> None:
    # Suppress Qt's warnings about missing optional libraries.
    QLoggingCategory.setFilterRules("qt.multimedia.symbolsresolver=false\nqt.multimedia.ffmpeg.info=false")
    try:
        importlib.import_module(f"PySide6.{module}")
    except ImportError as error:
        message = tr("Sound can't be used, because a library is missing: {cause}.").format(cause=error)
        raise AudioError(message, tr("Typing and reading work without it.")) from error


def _list_devices(kind: AudioDeviceKind) -> dict[str, "QAudioDevice"]:
    from PySide6.QtMultimedia import QMediaDevices

    devices = QMediaDevices.audioOutputs() if kind is AudioDeviceKind.SPEAKER else QMediaDevices.audioInputs()
    return {_get_device_id(device): device for device in devices}


def _get_device_id(device: "QAudioDevice") -> str:
    return bytes(device.id().data()).hex()
