"""Microphone capture."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

import numpy as np
from PySide6.QtCore import QMicrophonePermission, Qt

from companion.core.i18n import tr
from companion.core.types.voice import INPUT_SAMPLE_RATE, SAMPLE_BYTES
from ui.theme.theme import get_application
from ui.voice import devices
from ui.voice.devices import AudioDeviceKind, AudioError

POLL_INTERVAL_SECONDS = 0.03
BUFFER_SECONDS = 2
MAX_EMPTY_READS = 150
MAX_RECORDING_SECONDS = 300
LevelCallback = Callable[[float], object]


async def stream_samples(device_id: str, on_level: LevelCallback) -> AsyncGenerator[bytes, None]:
    """Yield samples from `device_id`. The microphone stays open until the generator is closed, so use `aclosing`."""
    await devices.load_qt_module()
    await _request_permission()
    from PySide6.QtMultimedia import QAudioSource, QtAudio

    device = devices.find_device(AudioDeviceKind.MICROPHONE, device_id)
    monitor = devices.AudioDeviceMonitor(AudioDeviceKind.MICROPHONE, device)
    source = QAudioSource(device, devices.create_mono_format(INPUT_SAMPLE_RATE))
    source.setBufferSize(int(BUFFER_SECONDS * INPUT_SAMPLE_RATE) * SAMPLE_BYTES)
    stream, empty_reads = source.start(), 0
    try:
        while empty_reads < MAX_EMPTY_READS and source.state() != QtAudio.State.StoppedState:
            monitor.check_connected()
            samples = bytes(stream.readAll().data())
            empty_reads = 0 if samples else empty_reads + 1
            if samples:
                on_level(_compute_level(samples))
                yield samples
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
        raise AudioDeviceKind.MICROPHONE.make_disconnected_error()
    finally:
        source.reset()


async def record_samples(device_id: str, on_level: LevelCallback, stop_event: asyncio.Event, buffer: bytearray) -> None:
    """Append samples to `buffer` until `stop_event` is set. `buffer` keeps its data if the device fails."""
    async with aclosing(stream_samples(device_id, on_level)) as chunks:
        async for samples in chunks:
            buffer += samples
            if stop_event.is_set() or len(buffer) >= MAX_RECORDING_SECONDS * INPUT_SAMPLE_RATE * SAMPLE_BYTES:
                return


def _compute_level(samples: bytes) -> float:
    """Return the peak level of `samples` for a meter: 0 at -60 dBFS and 1 at full scale."""
    amplitudes = np.abs(np.frombuffer(samples, np.int16, len(samples) // SAMPLE_BYTES) / 2**15)
    return float(1 + np.log10(amplitudes.max(initial=0.001)) / 3)


async def _request_permission() -> None:
    """Request microphone permission if it is undetermined. macOS prompts the user once."""
    app, permission = get_application(), QMicrophonePermission()
    if app.checkPermission(permission) is Qt.PermissionStatus.Undetermined:
        response_event = asyncio.Event()
        app.requestPermission(permission, app, lambda _: response_event.set())
        await response_event.wait()
    if app.checkPermission(permission) is Qt.PermissionStatus.Denied:
        raise AudioError(tr("Companion may not use the microphone."), tr("Allow it in the system's privacy settings."))
