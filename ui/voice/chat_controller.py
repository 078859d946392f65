"""Controls voice in the chat pane: its buttons, its status bar, and when to play and record speech."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any

from PySide6.QtCore import QObject, Signal

from companion.core.events import ChangeTopic, RowsChanged
from companion.core.i18n import tr
from companion.core.types.browsing import ErasureCompleted
from companion.core.types.locality import Locality
from companion.core.types.messages import Message
from companion.core.types.proactive import ProactiveMessageSent
from companion.core.types.turns import ReplyUpdated, TurnEnded, TurnStarted
from companion.core.types.voice import SpeakMode, VoiceSettings, VoiceSettingsChanged
from companion.runtime.facade import Conversation, ConversationEvent, SentenceStream
from ui.chat.composer import Composer
from ui.context import UiContext
from ui.settings.model_status import ModelStatusView
from ui.voice import devices
from ui.voice.downloads import ensure_models
from ui.voice.listener import SpeechListener
from ui.voice.speech_player import SpeechPlayer
from ui.voice.status_bar import VoiceStatusBar
from ui.widgets.buttons import Chip
from ui.widgets.text import set_look

HOLD_SECONDS = 0.5


class ChatVoiceController(QObject):
    changed = Signal()
    transcribed = Signal(str)
    """Emitted with each hands-free transcript, which is sent without editing."""

    def __init__(self, context: UiContext, chat: Conversation, composer: Composer, hands_free: Chip) -> None:
        super().__init__(composer)
        self._context = context
        self._voice = context.app.voice
        self._chat = chat
        self._composer = composer
        self._hands_free_chip = hands_free
        self._settings = VoiceSettings()
        self.bar = VoiceStatusBar(self._on_bar_clicked)
        self.download_status = ModelStatusView()
        self.status_widgets = self.download_status, self.bar
        self._player = SpeechPlayer.get_instance(context)
        self._listener = SpeechListener(context, self.bar.show_level, self)
        self._reply_reader = ReplyReader(context, self._get_reply_settings)
        self._listen_task: asyncio.Task[None] | None = None
        self._stop_event = asyncio.Event()
        self._preloaded: VoiceSettings | None = None
        self._pressed_at = 0.0
        self._draft_dictated = self._turn_dictated = False
        self._unsubscribe = chat.subscribe(self._on_conversation_event)
        self._player.changed.connect(self._update_widgets)
        self._listener.changed.connect(self._update_widgets)
        self.bar.hidden.connect(self._close_microphone)
        composer.field.textChanged.connect(self._prepare_for_reply)
        composer.field.submitted.connect(self._on_submitted)
        composer.microphone.pressed.connect(self._on_microphone_pressed)
        composer.microphone.released.connect(self._on_microphone_released)
        hands_free.clicked.connect(self._on_hands_free_clicked)
        context.subscribe(VoiceSettingsChanged, self._on_settings_changed, self)
        context.subscribe(ProactiveMessageSent, self._on_proactive_message, self)
        context.subscribe(ErasureCompleted, lambda _: self.stop_speech(), self)
        context.run(self._load_settings(), self)

    @property
    def locality(self) -> Locality:
        return self._voice.get_locality(self._settings)

    @property
    def is_active(self) -> bool:
        return self._player.is_busy or self._listen_task is not None

    async def attach_conversation(self, chat: Conversation) -> None:
        self.detach_conversation()
        self._chat = chat
        self._unsubscribe = chat.subscribe(self._on_conversation_event)
        await self._load_settings()

    def detach_conversation(self) -> None:
        self._unsubscribe()
        self._unsubscribe = lambda: None
        self._reply_reader.end_reply()
        self._draft_dictated = self._turn_dictated = False
        self.stop_speech()
        self._stop_listening()

    def stop_speech(self) -> None:
        self._player.stop()

    def cancel_activity(self) -> None:
        """Stop playback if there is any, otherwise close the microphone and discard the recording."""
        if self._player.is_busy:
            self.stop_speech()
        else:
            self._stop_listening()

    async def toggle_speech(self, message: Message) -> None:
        """Speak `message`, or stop if it is already being spoken."""
        if self._player.message_id == message.id:
            self.stop_speech()
        elif await ensure_models(self._context, self.download_status, self._settings, speaking=True):
            self._stop_event.set()
            if not self._reply_reader.speak_streaming_reply(self._settings, message.id):
                self._player.play_text(self._settings, message.text, message.id)

    async def _load_settings(self) -> None:
        persona_id, previous_settings = self._chat.persona_id, self._settings
        stored_settings = await self._voice.get_choice(persona_id)
        # Settings that changed during the read are newer than `stored_settings`.
        if self._settings is previous_settings:
            self._on_settings_changed(VoiceSettingsChanged(persona_id, stored_settings))

    def _on_microphone_pressed(self) -> None:
        self._pressed_at = time.monotonic()
        if self._hands_free_chip.isChecked() and self._player.is_busy:
            self.stop_speech()
        elif self._listen_task:
            self._close_microphone()
        else:
            self._stop_event = asyncio.Event()
            self._start_listening(
                lambda: self._listener.run_dictation(self._settings, self._stop_event, self._insert_transcript)
            )

    def _on_microphone_released(self) -> None:
        if self._listener.is_recording and time.monotonic() - self._pressed_at > HOLD_SECONDS:
            self._stop_event.set()

    def _on_hands_free_clicked(self, checked: bool) -> None:
        self._stop_listening()
        if checked:
            self._hands_free_chip.setChecked(True)
            self._start_listening(lambda: self._listener.run_hands_free(self._settings, self.transcribed.emit))

    def _on_bar_clicked(self) -> None:
        if self._player.is_audible:
            self.stop_speech()
        elif self._listener.is_recording:
            self._close_microphone()
        else:
            self.cancel_activity()

    def _start_listening(self, listen: Callable[[], Coroutine[Any, Any, None]]) -> None:
        async def prepare_and_listen() -> None:
            speaking = self._hands_free_chip.isChecked() or self._settings.when is not SpeakMode.ASKED
            status, settings = self.download_status, self._settings
            is_ready = await ensure_models(self._context, status, settings, speaking=speaking, listening=True)
            await devices.initialize_audio()
            if is_ready and self._hands_free_chip.isVisible() and not self._context.window.isMinimized():
                if speaking:
                    self._load_voice()
                await listen()

        self._listen_task = self._context.run(prepare_and_listen(), self)
        self._listen_task.add_done_callback(self._on_listen_done)

    def _on_listen_done(self, task: asyncio.Task[None]) -> None:
        if task is self._listen_task:
            self._listen_task = None
            self._hands_free_chip.setChecked(False)

    def _close_microphone(self) -> None:
        if self._hands_free_chip.isChecked():
            self._stop_listening()
        self._stop_event.set()

    def _stop_listening(self) -> None:
        if self._listen_task:
            self._listen_task.cancel()
            self._on_listen_done(self._listen_task)

    def _insert_transcript(self, text: str) -> None:
        draft = self._composer.field.toPlainText()
        self._composer.set_text(f"{draft} {text}" if draft[-1:].strip() else draft + text)
        self._composer.setFocus()
        self._draft_dictated = True

    def _on_submitted(self) -> None:
        self._turn_dictated, self._draft_dictated = self._draft_dictated, False

    def _prepare_for_reply(self) -> None:
        """Stop playback, and preload the voice if every reply is spoken."""
        self.stop_speech()
        if self._settings.when is SpeakMode.ALWAYS:
            self._load_voice()

    def _load_voice(self) -> None:
        if self._preloaded != self._settings and not self._voice.list_missing_models(self._settings, speaking=True):
            self._preloaded = self._settings
            self._context.run(self._warm_up_voice())

    async def _warm_up_voice(self) -> None:
        await devices.initialize_audio()
        await self._voice.preload_models(self._settings, speaking=True)

    def _should_speak(self, is_dictated: bool) -> bool:
        mode = self._settings.when
        if self._hands_free_chip.isChecked() and self._listener.is_recording:
            return not self._listener.is_user_speaking
        is_enabled = mode is SpeakMode.ALWAYS or (mode is SpeakMode.TALKED and is_dictated)
        return is_enabled and not self._listener.is_recording

    def _get_reply_settings(self) -> VoiceSettings | None:
        return self._settings if self._should_speak(self._turn_dictated) else None

    def _on_conversation_event(self, event: ConversationEvent) -> None:
        self._reply_reader.handle_event(event)
        if isinstance(event, TurnStarted):
            self._prepare_for_reply()
        elif isinstance(event, RowsChanged) and self._player.message_id in event.ids.get(ChangeTopic.MESSAGE, ()):
            self._context.run(self._stop_if_deleted(), self)

    async def _stop_if_deleted(self) -> None:
        if message_id := self._player.message_id:
            exists = await self._chat.get_messages([message_id]) or await self._context.app.chat.get_message(message_id)
            if not exists and message_id == self._player.message_id:
                self.stop_speech()

    def _on_proactive_message(self, event: ProactiveMessageSent) -> None:
        is_current_chat = event.persona_id == self._chat.persona_id and self._chat.on_record
        is_attended = is_current_chat and self._context.window.isActiveWindow()
        if is_attended and not self._player.is_busy and self._should_speak(is_dictated=False):
            self._player.play_text(self._settings, event.text, event.message_id)

    def _on_settings_changed(self, event: VoiceSettingsChanged) -> None:
        if event.persona_id == self._chat.persona_id:
            self._settings = event.settings
            self.changed.emit()

    def _update_widgets(self) -> None:
        listener, hands_free = self._listener, self._hands_free_chip.isChecked()
        if self._player.is_audible:
            muted_text = tr("Speaking. The microphone is on, and waits for the end.")
            duplex_text = tr("Speaking. The microphone is on.") if self._settings.headphones else muted_text
            text, action = duplex_text if listener.is_recording else tr("Speaking"), tr("Stop speaking")
        elif listener.is_recording:
            activity_text = tr("Writing down your words…") if listener.is_transcribing else tr("Just talk.")
            text = tr("The microphone is on.") + (f" {activity_text}" if hands_free else "")
            action = tr("Turn off") if hands_free else tr("Done")
        else:
            text, action = tr("Writing down your words…") if listener.is_transcribing else "", tr("Cancel")
        self.bar.set_status(text, action, microphone=listener.is_recording)
        set_look(self._composer.microphone, "primary" if listener.is_recording else "quiet")
        self._composer.microphone.set_icon("microphone")


class ReplyReader:
    def __init__(self, context: UiContext, get_settings: Callable[[], VoiceSettings | None]) -> None:
        """`get_settings` returns the voice settings for a new reply, or None if it should not be spoken."""
        self._voice = context.app.voice
        self._player = SpeechPlayer.get_instance(context)
        self._get_settings = get_settings
        self._reply: ReplyUpdated | None = None
        self._sentences: SentenceStream | None = None

    def handle_event(self, event: ConversationEvent) -> None:
        if isinstance(event, ReplyUpdated):
            previous, self._reply = self._reply, event
            is_retracted = previous and not event.text.startswith(previous.text)
            if is_retracted:
                self._player.stop()
            if (previous is None or is_retracted) and (settings := self._get_settings()):
                self.speak_streaming_reply(settings, event.message_id)
            elif self._sentences:
                self._sentences.update_text(event.text)
        elif isinstance(event, TurnStarted | TurnEnded):
            self.end_reply()

    def speak_streaming_reply(self, settings: VoiceSettings, message_id: int) -> bool:
        """Speak `message_id` from its start and return True, if it is the reply being streamed."""
        if not self._reply or self._reply.message_id != message_id:
            return False
        self._sentences = self._voice.create_sentence_stream()
        self._sentences.update_text(self._reply.text)
        self._player.play_stream(settings, self._sentences, message_id)
        return True

    def end_reply(self) -> None:
        if self._sentences:
            self._sentences.mark_complete()
        self._reply = self._sentences = None
