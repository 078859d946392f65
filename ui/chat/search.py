"""The side panel that searches all messages, including imported chats."""

import asyncio
import re

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QFontMetrics, QKeyEvent, QPainter
from PySide6.QtWidgets import QLineEdit, QListWidget, QListWidgetItem, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from companion.core.events import ChangeTopic
from companion.core.i18n import tr, trn
from companion.core.text import truncate_text
from companion.core.types.messages import Role
from companion.core.types.recall import RecallHit
from ui.context import UiContext
from ui.theme.theme import get_colour, get_font
from ui.widgets.buttons import ClickHandler, IconButton
from ui.widgets.formatting import format_day
from ui.widgets.layout import CardFrame, make_row
from ui.widgets.painting import draw_box
from ui.widgets.reloader import DataReloader
from ui.widgets.text import Label

DEBOUNCE_SECONDS = 0.03
HEADING_ROLE = Qt.ItemDataRole.AccessibleDescriptionRole
MESSAGE_ID_ROLE = Qt.ItemDataRole.UserRole
ModelIndex = QModelIndex | QPersistentModelIndex


class ChatSearchPanel(CardFrame):
    result_selected = Signal(int, list)
    """Carries the message id and the terms to highlight."""

    def __init__(self, context: UiContext, on_close: ClickHandler) -> None:
        super().__init__(look="side", margins=(16, 18, 16, 8))
        self._context = context
        self.field = QLineEdit(placeholderText=tr("Words or meaning"))
        self.field.setAccessibleName(tr("Search the chat"))
        self._status = Label(look="small", wrap=True)
        self.results = QListWidget()
        self.results.setUniformItemSizes(True)
        self.results.setAccessibleName(tr("Search results"))
        self.results.setProperty("look", "bare")
        self.results.setItemDelegate(_SearchResultDelegate(self.results))
        self.results.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        close_button = IconButton("close", tr("Close"), on_close)
        self.body.addLayout(make_row(4, Label(tr("Search"), "heading"), None, close_button))
        for widget in (self.field, self._status, self.results):
            self.body.addWidget(widget)
        self._reloader = DataReloader(context, self, self._load_results, ChangeTopic.MESSAGE)
        self.field.textChanged.connect(self._reloader.force_reload)
        self.field.returnPressed.connect(lambda: self._move_selection(1))
        self.results.itemClicked.connect(self._select_item)
        self.results.itemActivated.connect(self._select_item)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if step := {Qt.Key.Key_Up: -1, Qt.Key.Key_Down: 1}.get(Qt.Key(event.key())):
            self._move_selection(step)
        else:
            super().keyPressEvent(event)

    def _move_selection(self, step: int) -> None:
        if count := self.results.count():
            self.results.setCurrentRow((self.results.currentRow() + step) % count)
            self._select_item(self.results.currentItem())

    def _select_item(self, item: QListWidgetItem) -> None:
        self.result_selected.emit(item.data(MESSAGE_ID_ROLE), self._get_terms())

    def _get_terms(self) -> list[str]:
        terms = re.findall(r"\w+", self.field.text())
        return [term for term in terms if len(term) > 3] or terms

    async def _load_results(self) -> None:
        await asyncio.sleep(DEBOUNCE_SECONDS)
        query, context = self.field.text().strip(), self._context
        hits = await context.app.search.search_messages(context.persona.id, query) if query else []
        current_item = self.results.currentItem()
        selected_id = current_item.data(MESSAGE_ID_ROLE) if current_item else None
        self.results.clear()
        for hit in hits:
            item = self._make_item(hit)
            self.results.addItem(item)
            if item.data(MESSAGE_ID_ROLE) == selected_id:
                self.results.setCurrentItem(item)
        if hits:
            status = trn("{count} message", "{count} messages, best first", len(hits)).format(count=len(hits))
        else:
            status = tr("Nothing found. Try other words.") if query else tr("Every message, imported chats too.")
        self._status.setText(status)

    def _make_item(self, hit: RecallHit) -> QListWidgetItem:
        match = re.search("|".join(map(re.escape, self._get_terms())), hit.text, re.IGNORECASE)
        start = hit.text.rfind(" ", 0, match.start() - 16) + 1 if match and match.start() > 40 else 0
        if match and match.start() - start > 40:
            start = match.start() - 16
        item = QListWidgetItem(("…" if start else "") + truncate_text(hit.text[start : start + 400], 160))
        speaker = hit.speaker or (tr("You") if hit.role is Role.USER else self._context.persona.name)
        item.setData(HEADING_ROLE, f"{truncate_text(speaker, 24)} · {format_day(hit.time, self._context.app.clock)}")
        item.setData(MESSAGE_ID_ROLE, hit.message_ids[0])
        return item


class _SearchResultDelegate(QStyledItemDelegate):
    def sizeHint(self, option: QStyleOptionViewItem, index: ModelIndex) -> QSize:
        return QSize(0, 3 * QFontMetrics(get_font(13)).lineSpacing() + 30)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        selected = bool(option.state & QStyle.StateFlag.State_Selected)
        focused = bool(option.state & QStyle.StateFlag.State_HasFocus)
        card = QRectF(option.rect).adjusted(0, 0, 0, -5)
        painter.save()
        draw_box(painter, card, 10, "soft" if selected else "card", "accent" if selected or focused else "line")
        text_rect = card.adjusted(12.5, 10.5, -12.5, -10.5)
        painter.setFont(get_font(12))
        painter.setPen(get_colour("dim"))
        painter.drawText(text_rect, index.data(HEADING_ROLE))
        painter.setFont(get_font(13))
        painter.setPen(get_colour("text"))
        metrics = painter.fontMetrics()
        text = metrics.elidedText(index.data(), Qt.TextElideMode.ElideRight, round(1.75 * text_rect.width()))
        painter.drawText(text_rect.adjusted(0, metrics.lineSpacing() + 3, 0, 0), Qt.TextFlag.TextWordWrap, text)
        painter.restore()
