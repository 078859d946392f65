"""The window's single speech player. Starting new speech stops the current speech."""

import asyncio
from contextlib import closing
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from companion.core.types.voice import SAMPLE_BYTES, AudioClip, SpeechEngine, VoiceSettings
from companion.runtime.facade import SentenceStream
from ui.context import UiContext
from ui.voice import devices, system_voices
from ui.voice.devices import AudioDeviceKind

if TYPE_CHECKING:
    from PySide6.QtMultimedia import QAudioSink

POLL_INTERVAL_SECONDS = 0.02
BUFFER_SECONDS = 0.5
PADDING_SECONDS = 0.15
MAX_STALLED_POLLS = 250


class SpeechPlayer(QObject):
    changed = Signal()

    def __init__(self, context: UiContext) -> None:
        super().__init__(context)
        self._context = context
        self._voice = context.app.voice
        self._task: asyncio.Task[None] | None = None
        self.is_audible = False
        self.message_id: int | None = None

    @classmethod
    def get_instance(cls, context: UiContext) -> "SpeechPlayer":
        return context.findChild(cls) or cls(context)

    @property
    def is_busy(self) -> bool:
        return self._task is not None

    def play_stream(self, settings: VoiceSettings, sentences: SentenceStream, message_id: int | None = None) -> None:
        self.stop()
        self.message_id = message_id
        self._task = self._context.run(self._play_sentences(settings, sentences, message_id))
        self._task.add_done_callback(self._on_task_done)
        self.changed.emit()

    def play_text(self, settings: VoiceSettings, text: str, message_id: int | None = None) -> None:
        sentences = self._voice.create_sentence_stream()
        sentences.update_text(text)
        sentences.mark_complete()
        self.play_stream(settings, sentences, message_id)

    def stop(self) -> None:
        if self._task:
            self._task.cancel()
            self._on_task_done(self._task)

    async def _play_sentences(self, settings: VoiceSettings, sentences: SentenceStream, message_id: int | None) -> None:
        if settings.engine is SpeechEngine.SYSTEM:
            await system_voices.speak_sentences(settings, sentences, self._on_audio_started)
            return

        async def synthesize_next() -> AudioClip | None:
            sentence = await anext(sentences, None)
            return await self._voice.synthesize_sentence(settings, sentence, message_id) if sentence else None

        await devices.load_qt_module()
        with closing(AudioOutput(settings.speaker)) as output:
            next_task = asyncio.ensure_future(synthesize_next())
            try:
                while clip := await next_task:
                    next_task = asyncio.ensure_future(synthesize_next())
                    self._on_audio_started()
                    await output.play_clip(clip)
                await output.drain()
            finally:
                if not next_task.cancel() and not next_task.cancelled():
                    # Retrieve the prefetch task's exception so that asyncio does not log it.
                    next_task.exception()

    def _on_audio_started(self) -> None:
        if not self.is_audible:
            self.is_audible = True
            self.changed.emit()

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        if task is self._task:
            self._task, self.is_audible, self.message_id = None, False, None
            self.changed.emit()


class AudioOutput:
    """Plays clips on one output device. Call `devices.load_qt_module()` first."""

    def __init__(self, device_id: str) -> None:
        self._device = devices.find_device(AudioDeviceKind.SPEAKER, device_id)
        self._monitor = devices.AudioDeviceMonitor(AudioDeviceKind.SPEAKER, self._device)
        self._sink: QAudioSink | None = None

    async def play_clip(self, clip: AudioClip) -> None:
        """Write `clip` to the sink. Returns before playback ends, so that the next clip follows without a gap."""
        if self._sink and self._sink.format().sampleRate() != clip.sample_rate:
            await self.drain()
            self.close()
        sink = self._sink or self._open_sink(clip.sample_rate)
        remainder = clip.samples + bytes(int(PADDING_SECONDS * clip.sample_rate) * SAMPLE_BYTES)
        while remainder:
            await self._wait_for_free_bytes(sink, SAMPLE_BYTES * clip.sample_rate // 50)
            remainder = remainder[max(0, self._stream.write(remainder[: sink.bytesFree()])) :]
            await asyncio.sleep(0)

    async def drain(self) -> None:
        if self._sink:
            await self._wait_for_free_bytes(self._sink, self._buffer_capacity)
            # Allow for device latency after the buffer empties.
            await asyncio.sleep(PADDING_SECONDS)

    def close(self) -> None:
        """Stop playback immediately and discard buffered audio."""
        if self._sink:
            self._sink.reset()
            self._sink = None

    def _open_sink(self, sample_rate: int) -> "QAudioSink":
        from PySide6.QtMultimedia import QAudioSink

        self._sink = sink = QAudioSink(self._device, devices.create_mono_format(sample_rate))
        sink.setBufferSize(int(BUFFER_SECONDS * sample_rate) * SAMPLE_BYTES)
        self._stream = sink.start()
        self._buffer_capacity = sink.bytesFree()
        return sink

    async def _wait_for_free_bytes(self, sink: "QAudioSink", byte_count: int) -> None:
        from PySide6.QtMultimedia import QtAudio

        for _ in range(MAX_STALLED_POLLS):
            self._monitor.check_connected()
            if sink.state() == QtAudio.State.StoppedState:
                break
            if sink.bytesFree() >= byte_count:
                return
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
        raise AudioDeviceKind.SPEAKER.make_disconnected_error()
