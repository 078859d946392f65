"""Loads messages from a feed into the scroll area page by page, yielding to the event loop between new rows."""

import asyncio
from collections.abc import Sequence

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QWidget

from companion.core.types.messages import DeliveryStatus, Message
from ui.chat import paging
from ui.chat.actions import MessageActionFactory
from ui.chat.feeds import MessageFeed
from ui.chat.message_widget import MessageWidget
from ui.chat.paging import PAGE_SIZE, MessageWindow
from ui.chat.scroll_area import MessageScrollArea
from ui.context import UiContext
from ui.theme.theme import get_application, get_theme
from ui.widgets.reloader import DataReloader

STREAM_UPDATE_MS = 40


class TranscriptView(MessageScrollArea):
    updated = Signal()
    rows: Sequence[MessageWidget]

    def __init__(self, context: UiContext, factory: MessageActionFactory, feed: MessageFeed, tail: QWidget) -> None:
        super().__init__(tail)
        self.feed = feed
        self.loaded = asyncio.Event()
        self._context = context
        self._factory = factory
        self._window = MessageWindow()
        self._widgets: dict[int, MessageWidget] = {}
        self._load_lock = asyncio.Lock()
        self._page_task: asyncio.Task[None] | None = None
        self._target: tuple[Message, list[str]] | None = None
        self._to_end = True
        self._stream_update: tuple[int, str] = (0, "")
        self._stream_timer = QTimer(self, singleShot=True, interval=STREAM_UPDATE_MS)
        self._stream_timer.timeout.connect(self._flush_stream)
        self.reloader = DataReloader(context, self, self._reload_rows)
        self.scrolled.connect(self._schedule_paging)
        self.verticalScrollBar().sliderReleased.connect(self._schedule_paging)
        self.latest_button.clicked.connect(lambda: self.open(self.feed))
        # Reload on activation, since the day headings ("Today", "Yesterday") may be out of date.
        get_application().applicationStateChanged.connect(self.reloader.invalidate)
        get_theme().changed.connect(self._restyle_rows)

    def open(self, feed: MessageFeed, message: Message | None = None, terms: Sequence[str] = ()) -> None:
        """Show `feed` at `message` with `terms` highlighted, or at its end if `message` is None."""
        if feed != self.feed:
            self.feed = feed
            self.loaded.clear()
            self._replace_rows(MessageWindow())
        self._target = (message, list(terms)) if message else None
        self._to_end = message is None
        if self._page_task:
            self._page_task.cancel()
        self.reloader.force_reload()

    def redraw_persona(self) -> None:
        for row in self._widgets.values():
            row.set_persona(self.feed.persona.name, self.feed.persona.profile.avatar)
        self.canvas.update()

    def update_stream(self, message_id: int, text: str) -> None:
        self._stream_update = message_id, text
        if not self._stream_timer.isActive():
            self._stream_timer.start()

    def _flush_stream(self) -> None:
        message_id, text = self._stream_update
        row = self._widgets.get(message_id)
        if row and row.message.delivery is DeliveryStatus.STREAMING and self.isVisible():
            row.set_text(text)
            self.update_layout()

    async def _reload_rows(self) -> None:
        try:
            async with self._load_lock:
                if self._target:
                    await self._jump_to_message(*self._target)
                elif self._to_end or self.auto_scroll:
                    await self._show_latest()
                else:
                    await self._show_window(await paging.reload_window(self.feed, self._window))
        except Exception:
            self._target = None
            self.loaded.set()
            raise
        self._schedule_paging()

    async def _show_latest(self) -> None:
        count = PAGE_SIZE if self._to_end else max(PAGE_SIZE, len(self.rows))
        await self._show_window(await paging.load_latest(self.feed, count))
        if self._to_end:
            self._to_end, self.auto_scroll = False, True
            self._highlight_message(None, [])
            self.update_layout()

    async def _jump_to_message(self, message: Message, terms: list[str]) -> None:
        await self._show_window(await paging.load_around(self.feed, message))
        self._target, self.auto_scroll = None, False
        self._highlight_message(message.id, terms)
        self.scroll_to(self._widgets[message.id])
        self.update_layout()

    def _highlight_message(self, message_id: int | None, terms: list[str]) -> None:
        for row in self.rows:
            is_match = row.message.id == message_id
            row.set_highlight(is_match, terms if is_match else [])

    def _schedule_paging(self) -> None:
        # Adding rows during a slider drag would move the slider away from the pointer.
        busy = self._target or self._to_end or self.verticalScrollBar().isSliderDown()
        is_paging = self._page_task and not self._page_task.done()
        if not busy and not is_paging and (self._needs_older() or self._needs_newer()):
            self._page_task = self._context.run(self._load_next_page(), self)

    def _needs_older(self) -> bool:
        return not self._window.at_start and self.is_near_top()

    def _needs_newer(self) -> bool:
        return not self._window.at_end and self.is_near_bottom()

    async def _load_next_page(self) -> None:
        async with self._load_lock:
            if self._needs_older():
                await self._show_window(await paging.load_older(self.feed, self._window))
            elif self._needs_newer():
                await self._show_window(await paging.load_newer(self.feed, self._window))

    async def _show_window(self, window: MessageWindow) -> None:
        clock, previous = self._context.app.clock, None
        for message in window.messages:
            if is_new := message.id not in self._widgets:
                self._widgets[message.id] = MessageWidget(self._factory, self.feed, message, self.canvas)
            row = self._widgets[message.id]
            row.set_message(message, previous)
            row.update_day_heading(previous, clock)
            row.set_last(window.at_end and message is window.messages[-1])
            previous = message
            if is_new:
                row.show_offscreen(self.column_width)
                await asyncio.sleep(0)
        self._replace_rows(window)
        self._flush_stream()
        self.loaded.set()
        self.updated.emit()

    def _replace_rows(self, window: MessageWindow) -> None:
        self._window = window
        self.set_rows([self._widgets[message.id] for message in window.messages], window.at_end)
        for message_id in self._widgets.keys() - {message.id for message in window.messages}:
            row = self._widgets.pop(message_id)
            row.hide()
            row.deleteLater()

    def _restyle_rows(self) -> None:
        for row in self._widgets.values():
            row.text.set_markdown(row.message.text)
