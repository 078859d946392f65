"""Speech-to-text from the microphone, for single dictation and for hands-free mode."""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing

from PySide6.QtCore import QObject, Signal

from companion.core.errors import CompanionError
from companion.core.i18n import tr
from companion.core.types.voice import AudioClip, VoiceSettings
from ui.context import UiContext
from ui.voice.languages import resolve_language
from ui.voice.microphone import LevelCallback, record_samples, stream_samples
from ui.voice.speech_player import SpeechPlayer

ECHO_TAIL_SECONDS = 0.4
"""How long after playback to ignore input, to cover reverberation and wireless speaker latency."""
TextCallback = Callable[[str], object]


class SpeechListener(QObject):
    changed = Signal()

    def __init__(self, context: UiContext, on_level: LevelCallback, parent: QObject) -> None:
        super().__init__(parent)
        self._context = context
        self._voice = context.app.voice
        self._player = SpeechPlayer.get_instance(context)
        self._on_level = on_level
        self._detector = self._voice.create_detector()
        self.is_recording = False
        self.is_transcribing = False

    @property
    def is_user_speaking(self) -> bool:
        return self.is_recording and self._detector.is_speech_active

    async def run_dictation(self, settings: VoiceSettings, stop_event: asyncio.Event, on_text: TextCallback) -> None:
        buffer, error_text = bytearray(), ""
        self._detector.reset()
        self._start_recording(settings)
        try:
            await record_samples(settings.microphone, self._on_level, stop_event, buffer)
        except CompanionError as error:
            self._context.show_toast(error_text := str(error))
        finally:
            self._set_state(is_recording=False)
        if text := await self._transcribe_clip(settings, AudioClip(bytes(buffer))):
            on_text(text)
        elif not error_text:
            self._context.show_toast(tr("No words were heard."))

    async def run_hands_free(self, settings: VoiceSettings, on_text: TextCallback) -> None:
        """Call `on_text` for each utterance, until cancelled or until the microphone or recogniser fails."""
        utterances: asyncio.Queue[AudioClip] = asyncio.Queue()
        segment_task = asyncio.ensure_future(self._segment_utterances(settings, utterances))
        transcribe_task = asyncio.ensure_future(self._transcribe_utterances(settings, utterances, on_text))
        try:
            done_tasks, _ = await asyncio.wait([segment_task, transcribe_task], return_when=asyncio.FIRST_COMPLETED)
            await done_tasks.pop()
        finally:
            segment_task.cancel()
            transcribe_task.cancel()
            await asyncio.gather(segment_task, transcribe_task, return_exceptions=True)

    async def _segment_utterances(self, settings: VoiceSettings, utterances: asyncio.Queue[AudioClip]) -> None:
        self._detector, muted_until = self._voice.create_detector(), 0.0
        self._start_recording(settings)
        try:
            async with aclosing(stream_samples(settings.microphone, self._on_level)) as chunks:
                async for samples in chunks:
                    if self._player.is_audible and not settings.headphones:
                        muted_until = time.monotonic() + ECHO_TAIL_SECONDS
                    if time.monotonic() < muted_until:
                        self._detector.reset()
                        continue
                    for clip in self._detector.feed_samples(samples):
                        utterances.put_nowait(clip)
                    if self._detector.is_speech_active:
                        self._player.stop()
                        self._context.app.proactive.record_typing()
        finally:
            self._set_state(is_recording=False)

    async def _transcribe_utterances(
        self, settings: VoiceSettings, utterances: asyncio.Queue[AudioClip], on_text: TextCallback
    ) -> None:
        while True:
            if text := await self._transcribe_clip(settings, await utterances.get()):
                on_text(text)

    async def _transcribe_clip(self, settings: VoiceSettings, clip: AudioClip) -> str:
        self._set_state(is_transcribing=True)
        try:
            return await self._voice.transcribe_clip(resolve_language(settings), clip)
        finally:
            self._set_state(is_transcribing=False)

    def _start_recording(self, settings: VoiceSettings) -> None:
        self._player.stop()
        self._context.run(self._voice.preload_models(settings, listening=True))
        self._set_state(is_recording=True)

    def _set_state(self, **state: bool) -> None:
        vars(self).update(state)
        self.changed.emit()
