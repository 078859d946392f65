"""The chat pane, which connects one conversation to the transcript, the composer and the side panels."""

import asyncio
from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QWidget

from companion.core.events import ChangeTopic, RowsChanged
from companion.core.i18n import tr
from companion.core.text import truncate_text
from companion.core.types.locality import LocalityChanged
from companion.core.types.messages import Role
from companion.core.types.turns import ReplyUpdated, TurnEnded
from companion.runtime.facade import Conversation, ConversationEvent
from ui.chat.actions import MessageActionFactory
from ui.chat.composer import Composer
from ui.chat.drafts import DraftAutosaver
from ui.chat.feeds import LiveFeed, locate_message
from ui.chat.header import ChatHeader
from ui.chat.scroll_area import make_chat_layout
from ui.chat.search import ChatSearchPanel
from ui.chat.tail import TranscriptTail
from ui.chat.transcript import TranscriptView
from ui.chat.why_panel import WhyPanel
from ui.context import UiContext
from ui.voice.chat_controller import ChatVoiceController
from ui.widgets.buttons import Button, ClickHandler
from ui.widgets.layout import CardFrame, make_row
from ui.widgets.text import Label
from ui.widgets.toast import announce_text

PANEL_WIDTH = 320


class ChatPane(QWidget):
    def __init__(self, context: UiContext) -> None:
        super().__init__()
        self._context = context
        self._live_feed = LiveFeed(context.persona, context.app.chat.open(context.persona.id))
        self._unsubscribe = self._chat.subscribe(self._on_chat_event)
        self._switch_lock = asyncio.Lock()
        self._factory = MessageActionFactory(context, self)
        self.header = ChatHeader()
        self._tail = TranscriptTail(lambda: context.run(self._chat.request_reply()))
        self.transcript = TranscriptView(context, self._factory, self._live_feed, self._tail)
        self.composer = Composer()
        self.talk = ChatVoiceController(context, self._chat, self.composer, self.header.voice)
        self.drafts = DraftAutosaver(context, self.composer)
        self._model_banner = _NoticeBanner("", tr("Choose a model"), lambda: context.show_pane("settings"))
        off_record = tr("Off the record. Nothing said here is saved, and it is gone when you leave.")
        self._off_record_banner = _NoticeBanner(off_record, tr("Leave"), self.header.off_record.click)
        self._read_only_banner = _NoticeBanner("", tr("Back to the chat"), self._go_to_end)
        self.search = ChatSearchPanel(context, self._close_panel)
        self.why = WhyPanel(context, self._close_panel)
        self._build_layout()
        self._connect_signals()
        self._update_view()
        context.run(self.drafts.load_draft(self._chat), self)

    @property
    def _chat(self) -> Conversation:
        return self._live_feed.conversation

    def focus_search(self) -> None:
        self._open_panel(self.search)
        self.search.field.setFocus()
        self.search.field.selectAll()

    def stop_reply(self) -> None:
        self.talk.stop_speech()
        self._context.run(self._chat.stop())

    def run_last_action(self, name: str) -> None:
        """Run the action `name` on the latest message that supports it."""
        if row := next((row for row in reversed(self.transcript.rows) if name in row.action_map), None):
            row.action_map[name].run()

    async def show_message(self, message_id: int, terms: Sequence[str] = ()) -> None:
        feed, message = await locate_message(self._context.app, self._live_feed, message_id)
        self.transcript.open(feed, message, terms)
        self._update_view()

    async def leave_chat(self) -> None:
        self.talk.detach_conversation()
        self._unsubscribe()
        self._unsubscribe = lambda: None
        await self.drafts.unload_draft()
        if not self._chat.on_record:
            await self._chat.close()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self._on_escape()
        elif event.text().strip() and event.text().isprintable() and self.composer.isVisible():
            self.composer.setFocus()
            self.composer.field.keyPressEvent(event)
        else:
            super().keyPressEvent(event)

    def _build_layout(self) -> None:
        banners = self._model_banner, self._off_record_banner, self._read_only_banner, *self.talk.status_widgets
        chat = make_chat_layout(self.header, self.transcript, *banners, self.composer)
        self.setLayout(make_row(chat, self.search, self.why, spacing=0))
        for panel in (self.search, self.why):
            panel.setFixedWidth(PANEL_WIDTH)
            panel.hide()
        self.setFocusProxy(self.composer)

    def _connect_signals(self) -> None:
        context, field, bar = self._context, self.composer.field, self.transcript.verticalScrollBar()
        context.persona_changed.connect(self._on_persona_changed)
        context.settings_changed.connect(self._update_view)
        context.subscribe(LocalityChanged, lambda _: self._update_view(), self)
        context.changed.connect(self._on_data_changed)
        self._factory.why_requested.connect(self._show_why_panel)
        self._factory.speech_requested.connect(lambda message: context.run(self.talk.toggle_speech(message), self))
        self.talk.transcribed.connect(lambda text: context.run(self._send_message(text)))
        self.talk.changed.connect(self._update_view)
        self.header.search.clicked.connect(lambda on: self.focus_search() if on else self._close_panel())
        self.header.off_record.clicked.connect(lambda: context.run(self._switch_chat(), self))
        self.search.result_selected.connect(lambda *result: context.run(self.show_message(*result), self))
        self.transcript.updated.connect(self._update_view)
        self.transcript.focus_left.connect(self.composer.setFocus)
        self.composer.stop_button.clicked.connect(self.stop_reply)
        field.submitted.connect(lambda text: context.run(self._send_message(text)))
        field.typed.connect(lambda: context.app.proactive.record_typing())
        field.up_pressed.connect(lambda: self.transcript.setFocus(Qt.FocusReason.BacktabFocusReason))
        field.page_requested.connect(lambda pages: bar.setValue(bar.value() + pages * bar.pageStep() * 4 // 5))

    def _on_persona_changed(self) -> None:
        persona = self._context.persona
        if persona.id == self._live_feed.persona.id:
            self._live_feed.persona = persona
            self.transcript.redraw_persona()
            self._update_view()
        else:
            self.header.off_record.setChecked(False)
            self._context.run(self._switch_chat(), self)

    async def _switch_chat(self) -> None:
        """Switch to the conversation selected by the current persona and the off-the-record toggle."""
        async with self._switch_lock:
            # Text typed during the switch may be meant for off the record, and must not reach the saved chat.
            self.composer.setEnabled(False)
            try:
                await self._enter_chat(self.header.off_record.isChecked())
            finally:
                self.composer.setEnabled(True)
                self._update_view()
            if self.isVisible():
                self.composer.setFocus()

    def is_showing_latest(self, persona_id: int) -> bool:
        is_same_chat = self._chat.persona_id == persona_id and self._chat.on_record
        is_at_end = self.transcript.feed is self._live_feed and self.transcript.auto_scroll
        return is_same_chat and self.isVisible() and is_at_end

    async def _enter_chat(self, off_record: bool) -> None:
        persona, chats = self._context.persona, self._context.app.chat
        conversation = await chats.open_off_record(persona.id) if off_record else chats.open(persona.id)
        self._open_panel(None)
        self.transcript.open(feed := LiveFeed(persona, conversation))
        try:
            await self.leave_chat()
        finally:
            self._live_feed, self._unsubscribe = feed, conversation.subscribe(self._on_chat_event)
            await self.talk.attach_conversation(conversation)
            await self.drafts.load_draft(conversation)

    async def _send_message(self, text: str) -> None:
        try:
            await self._chat.send_message(text)
        except Exception:
            self.composer.set_text(text + self.composer.field.toPlainText())
            raise
        if not self.transcript.auto_scroll:
            self._go_to_end()

    def _on_chat_event(self, event: ConversationEvent) -> None:
        if isinstance(event, ReplyUpdated):
            self.transcript.update_stream(event.message_id, event.text)
        elif isinstance(event, RowsChanged):
            if not self._chat.on_record:
                self._on_data_changed(event)
        elif isinstance(event, TurnEnded):
            self.transcript.reloader.invalidate()
            self._context.run(self._on_turn_ended(event), self)
        else:
            self._update_view()

    def _on_data_changed(self, change: RowsChanged) -> None:
        if change.has_topic(ChangeTopic.MESSAGE, ChangeTopic.MEMORY, ChangeTopic.TRACE):
            self.transcript.reloader.invalidate()

    async def _on_turn_ended(self, event: TurnEnded) -> None:
        if event.message_id is None and event.failure:
            self._context.show_toast(event.failure)
        elif event.message_id and (reply := await self._live_feed.find_first([event.message_id])):
            announce_text(self, event.failure or reply.text)

    def _update_view(self) -> None:
        feed, persona = self.transcript.feed, self._live_feed.persona
        name = truncate_text(persona.name, 40)
        self.header.update_status(self._context, self.talk.locality)
        self.composer.set_busy(self._chat.is_replying)
        self.composer.set_recipient(persona.name)
        self.composer.setVisible(not feed.read_only)
        self._model_banner.label.setText(tr("{name} needs a model in order to answer.").format(name=name))
        self._model_banner.setVisible(not feed.read_only and not self._context.app.models.is_configured)
        self._off_record_banner.setVisible(not feed.read_only and not self._chat.on_record)
        saved_text = tr("You are reading the saved chat with {name}.").format(name=truncate_text(feed.persona.name, 40))
        imported_text = tr("You are reading an imported chat.")
        self._read_only_banner.label.setText(saved_text if isinstance(feed, LiveFeed) else imported_text)
        self._read_only_banner.setVisible(feed.read_only)
        self._tail.set_state(self._get_tail_state(), persona, self._chat.on_record)
        self.transcript.update_layout()

    def _get_tail_state(self) -> str:
        rows = self.transcript.rows
        if self.transcript.feed.read_only or not self.transcript.loaded.is_set():
            return ""
        if not rows:
            return "empty"
        if rows[-1].message.role is not Role.USER:
            return ""
        return "thinking" if self._chat.is_replying else "unanswered"

    def _show_why_panel(self, message_id: int) -> None:
        self.why.show_reply(self._chat, message_id)
        self._open_panel(self.why)

    def _open_panel(self, target: QWidget | None) -> None:
        for panel in sorted((self.search, self.why), key=lambda panel: panel is target):
            panel.setVisible(panel is target)
        self.header.search.setChecked(target is self.search)

    def _close_panel(self) -> None:
        self.composer.setFocus()
        self._open_panel(None)

    def _go_to_end(self) -> None:
        self.transcript.open(self._live_feed)
        self._update_view()
        self.composer.setFocus()

    def _on_escape(self) -> None:
        if self.search.isVisible() or self.why.isVisible():
            self._close_panel()
        elif self._chat.is_replying:
            self.stop_reply()
        elif self.talk.is_active:
            self.talk.cancel_activity()
        else:
            self._go_to_end()


class _NoticeBanner(CardFrame):
    def __init__(self, text: str, action: str, on_click: ClickHandler) -> None:
        self.label = Label(text, wrap=True)
        layout = make_row(self.label, Button(action, on_click), spacing=12)
        layout.setStretch(0, 1)
        super().__init__(layout, look="notice", margins=(16, 10, 10, 10))
