"""The message input field and its send, stop and microphone buttons."""

import math

from PySide6.QtCore import QMimeData, Qt, Signal
from PySide6.QtGui import QFocusEvent, QFontMetricsF, QInputMethodEvent, QKeyEvent, QTextCursor
from PySide6.QtWidgets import QFrame, QPlainTextEdit

from companion.core.i18n import tr
from companion.core.text import truncate_text
from ui.theme.theme import get_font
from ui.widgets.buttons import IconButton
from ui.widgets.layout import make_column, make_row
from ui.widgets.text import set_look

MAX_VISIBLE_LINES = 8


class Composer(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.setProperty("look", "composer")
        self.field = _ComposerField(self)
        self.send_button = IconButton("send", tr("Send"), self.field.submit_text, "primary")
        self.stop_button = IconButton("stop", tr("Stop the reply"), look="soft")
        self.microphone = IconButton("microphone", tr("Talk"))
        self.microphone.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.stop_button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.send_button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        buttons = make_row(self.microphone, self.stop_button, self.send_button)
        self.setLayout(make_row(self.field, make_column(None, buttons, spacing=0), margins=(16, 12, 12, 12)))
        self.setFocusProxy(self.field)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.field.textChanged.connect(self._update_buttons)
        self.set_busy(False)

    def set_recipient(self, name: str) -> None:
        self.field.setPlaceholderText(tr("Message {name}").format(name=truncate_text(name, 40)))

    def set_busy(self, busy: bool) -> None:
        self._busy = busy
        self._update_buttons()

    def set_text(self, text: str) -> None:
        self.field.setPlainText(text)
        self.field.moveCursor(QTextCursor.MoveOperation.End)

    def _update_buttons(self) -> None:
        has_text = not self.field.document().isEmpty()
        self.stop_button.setVisible(self._busy)
        self.send_button.setVisible(has_text or not self._busy)
        self.send_button.setEnabled(has_text)


class _ComposerField(QPlainTextEdit):
    submitted = Signal(str)
    typed = Signal()
    up_pressed = Signal()
    page_requested = Signal(int)

    def __init__(self, frame: QFrame) -> None:
        super().__init__(tabChangesFocus=True)
        self.setProperty("look", "bare")
        self.setAccessibleName(tr("Message"))
        self.setFont(get_font(15))
        self.document().setDocumentMargin(5)
        self._frame = frame
        self._composing = False
        self.document().documentLayout().documentSizeChanged.connect(self._fit_height)
        self._fit_height()

    def submit_text(self) -> None:
        if (text := self.toPlainText()).strip():
            self.clear()
            self.submitted.emit(text)

    def inputMethodEvent(self, event: QInputMethodEvent) -> None:
        self._composing = bool(event.preeditString())
        super().inputMethodEvent(event)
        if self._composing:
            self.typed.emit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = event.key()
        if key in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._on_enter(event)
        elif key == Qt.Key.Key_Up and self.document().isEmpty() and not self._composing:
            self.up_pressed.emit()
        elif key in (Qt.Key.Key_PageUp, Qt.Key.Key_PageDown):
            self.page_requested.emit(-1 if key == Qt.Key.Key_PageUp else 1)
        else:
            super().keyPressEvent(event)
            self.typed.emit()

    def canInsertFromMimeData(self, source: QMimeData) -> bool:
        """Reject local files, so that the drop propagates to the main window, which imports them."""
        return source.hasText() and not any(url.isLocalFile() for url in source.urls())

    def focusInEvent(self, event: QFocusEvent) -> None:
        set_look(self._frame, "composing")
        super().focusInEvent(event)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        set_look(self._frame, "composer")
        super().focusOutEvent(event)

    def _on_enter(self, event: QKeyEvent) -> None:
        if self._composing:
            # During composition, Enter confirms the input method's candidate.
            event.ignore()
        elif event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.insertPlainText("\n")
            self.ensureCursorVisible()
        else:
            self.submit_text()

    def _fit_height(self) -> None:
        line_count = max(1, round(self.document().size().height()))
        line_height = math.ceil(QFontMetricsF(self.font()).lineSpacing())
        self.setFixedHeight(min(line_count, MAX_VISIBLE_LINES) * line_height + 11)
        policy, overflows = Qt.ScrollBarPolicy, line_count > MAX_VISIBLE_LINES
        self.setVerticalScrollBarPolicy(policy.ScrollBarAsNeeded if overflows else policy.ScrollBarAlwaysOff)
