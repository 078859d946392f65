"""Input widgets and section builders shared by the side panel's views."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeVar

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QFocusEvent, QKeyEvent, QResizeEvent
from PySide6.QtWidgets import QPlainTextEdit, QSizePolicy, QWidget

from companion.core.errors import CompanionError
from companion.core.i18n import tr
from companion.core.types.memories import Memory
from ui.context import UiContext
from ui.memory.formatting import format_title
from ui.widgets.buttons import Button, ClickHandler
from ui.widgets.flow_layout import FlowLayout
from ui.widgets.layout import LayoutItem, make_column
from ui.widgets.text import Label

COLLAPSED_COUNT = 4
EXPANDED_COUNT = 50
W = TypeVar("W", bound=QWidget)
SaveCallback = Callable[[str], Awaitable[object]]


class AutosaveTextEdit(QPlainTextEdit):
    """A text editor that saves on focus loss or Enter. A refresh never overwrites unsaved input."""

    def __init__(self, context: UiContext, name: str, min_lines: int = 1) -> None:
        super().__init__(tabChangesFocus=True)
        self.setAccessibleName(name)
        self.enter_saves = True
        self._context, self._min_lines = context, min_lines
        self._key: object = None
        self._saved_text = ""
        self._save_callback: SaveCallback | None = None
        self.document().documentLayout().documentSizeChanged.connect(self._fit_height)
        self._fit_height()
        context.window.installEventFilter(self)

    def bind_text(self, key: object, text: str, save: SaveCallback) -> None:
        """Show `text` for the item identified by `key`, and pass later edits to `save`."""
        if key_changed := key != self._key:
            self.commit_text()
        if key_changed or (text not in (self._saved_text, self.toPlainText()) and not self.document().isModified()):
            self.setPlainText(text)
        self._key, self._saved_text, self._save_callback = key, text, save

    def unbind_text(self) -> None:
        self.commit_text()
        self._key, self._saved_text, self._save_callback = None, "", None
        self.setPlainText("")

    def commit_text(self) -> None:
        if self._save_callback and self.document().isModified():
            self.document().setModified(False)
            if (text := self.toPlainText()) != self._saved_text:
                self._context.run(self._await_save(self._key, text, asyncio.ensure_future(self._save_callback(text))))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        is_enter, modifiers = event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter), event.modifiers()
        if event.key() == Qt.Key.Key_Escape and self.document().isModified():
            self.setPlainText(self._saved_text)
        elif (
            is_enter
            and Qt.KeyboardModifier.ShiftModifier not in modifiers
            and (self.enter_saves or Qt.KeyboardModifier.ControlModifier in modifiers)
        ):
            self.commit_text()
        else:
            super().keyPressEvent(event)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        if event.reason() not in (Qt.FocusReason.ActiveWindowFocusReason, Qt.FocusReason.PopupFocusReason):
            self.commit_text()
        super().focusOutEvent(event)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Close:
            self.commit_text()
        return super().eventFilter(watched, event)

    async def _await_save(self, key: object, text: str, save_task: Awaitable[object]) -> None:
        try:
            # Closing the window cancels its tasks, but the pending save must complete.
            await asyncio.shield(save_task)
        except CompanionError:
            if key == self._key and self.toPlainText().strip():
                self.document().setModified(True)
            elif key == self._key:
                self.setPlainText(self._saved_text)
            raise
        if key == self._key:
            self._saved_text = text
        self._context.show_toast(tr("Saved"), undo=True)

    def _fit_height(self) -> None:
        line_count = min(max(int(self.document().size().height()), self._min_lines), 12)
        self.setFixedHeight(line_count * self.fontMetrics().lineSpacing() + 22)


class ElidedLinkButton(Button):
    """A link button that elides its text to fit the available width."""

    def __init__(self, text: str, on_click: ClickHandler) -> None:
        super().__init__(text, on_click, "link")
        self.setAccessibleName(text)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    def resizeEvent(self, event: QResizeEvent) -> None:
        text = self.fontMetrics().elidedText(self.accessibleName(), Qt.TextElideMode.ElideRight, self.width() - 4)
        self.setText(text)


def set_accessible_name(widget: W, name: str) -> W:
    widget.setAccessibleName(name)
    return widget


def build_section(caption: str, *parts: LayoutItem) -> QWidget:
    container = QWidget()
    container.setLayout(make_column(Label(caption, "caption"), *parts, spacing=6))
    return container


def build_flow(*widgets: QWidget) -> QWidget:
    container = QWidget()
    layout = FlowLayout(container)
    for widget in widgets:
        layout.addWidget(widget)
    return container


def build_list_section(caption: str, factories: Sequence[Callable[[], QWidget]]) -> list[QWidget]:
    """Return a section that shows `COLLAPSED_COUNT` widgets and builds the rest on demand, or [] if no `factories`."""
    if not factories:
        return []
    rows = make_column(*(factory() for factory in factories[:COLLAPSED_COUNT]), spacing=6)
    remaining = factories[COLLAPSED_COUNT:EXPANDED_COUNT]

    def show_remaining() -> None:
        for factory in remaining:
            rows.addWidget(factory())
        more_button.hide()

    more_button = Button(tr("Show {count} more").format(count=len(remaining)), show_remaining, "link")
    return [build_section(caption, rows, more_button) if remaining else build_section(caption, rows)]


def make_link_factories(context: UiContext, memories: Sequence[Memory]) -> list[Callable[[], QWidget]]:
    return [partial(ElidedLinkButton, format_title(item), partial(context.show_memory, item.id)) for item in memories]
