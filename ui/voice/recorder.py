"""A record button and its microphone status bar."""

import asyncio
from collections.abc import Awaitable, Callable

from PySide6.QtWidgets import QWidget
from shiboken6 import isValid

from companion.core.i18n import tr
from companion.core.types.voice import AudioClip
from ui.context import UiContext
from ui.voice.microphone import record_samples
from ui.voice.speech_player import SpeechPlayer
from ui.voice.status_bar import VoiceStatusBar
from ui.widgets.buttons import Button


class ClipRecorder:
    """Records a clip and passes it to `on_clip`. The owner adds `button` and `bar` to its layout."""

    def __init__(
        self, context: UiContext, owner: QWidget, title: str, on_clip: Callable[[AudioClip], Awaitable[object]]
    ) -> None:
        self._context = context
        self._on_clip = on_clip
        self._stop_event = asyncio.Event()
        self.button = Button(title, lambda: context.run(self._record_clip(), owner), icon_name="microphone")
        self.bar = VoiceStatusBar(self._stop_event.set)
        self.bar.hidden.connect(self._stop_event.set)

    async def _record_clip(self) -> None:
        context, buffer = self._context, bytearray()
        SpeechPlayer.get_instance(context).stop()
        self._stop_event.clear()
        self.button.setEnabled(False)
        self.bar.set_status(tr("The microphone is on."), tr("Done"), microphone=True)
        try:
            settings = await context.app.voice.get_choice(context.persona.id)
            await record_samples(settings.microphone, self.bar.show_level, self._stop_event, buffer)
        finally:
            if isValid(self.bar):
                self.bar.set_status()
                self.button.setEnabled(True)
        await self._on_clip(AudioClip(bytes(buffer)))
