"""A temporary notification at the bottom of the window."""

from PySide6.QtCore import QEvent, QObject, QTimer
from PySide6.QtGui import QAccessible, QAccessibleAnnouncementEvent
from PySide6.QtWidgets import QFrame, QWidget

from companion.core.i18n import tr
from companion.core.text import truncate_text
from ui.theme.icons import get_icon
from ui.theme.theme import get_font
from ui.widgets.buttons import Button, ClickHandler, IconButton
from ui.widgets.layout import make_row
from ui.widgets.text import Label

MIN_DURATION_MS = 6000
MS_PER_CHARACTER = 70
MAX_WIDTH = 600
BOTTOM_OFFSET = 104


def announce_text(source: QWidget, text: str) -> None:
    """Send `text` to the screen reader, if one is active."""
    if QAccessible.isActive():
        QAccessible.updateAccessibility(QAccessibleAnnouncementEvent(source, text))


class Toast(QFrame):
    def __init__(self, window: QWidget, on_undo: ClickHandler) -> None:
        super().__init__(window)
        self.setProperty("look", "toast")
        self._window = window
        self.label = Label(wrap=True)
        self.undo_button = Button(tr("Undo"), on_undo, "quiet")
        self.undo_button.setFont(get_font(14, 600))
        self.undo_button.clicked.connect(self.hide)
        dismiss = IconButton("close", tr("Dismiss"), self.hide)
        dismiss.setIcon(get_icon("close", "window"))
        layout = make_row(self.label, self.undo_button, dismiss, margins=(18, 8, 8, 8))
        layout.setStretch(0, 1)
        self.setLayout(layout)
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._on_timeout)
        self.hide()

    def show_text(self, text: str, undo: bool) -> None:
        self.label.setText(truncate_text(text, 600))
        self.undo_button.setVisible(undo)
        self._window.installEventFilter(self)
        self._update_geometry()
        self.show()
        self.raise_()
        self._timer.start(max(MIN_DURATION_MS, MS_PER_CHARACTER * len(self.label.text())))
        announce_text(self, text)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._update_geometry()
        return False

    def _on_timeout(self) -> None:
        if self.underMouse():
            self._timer.start()
        else:
            self._window.removeEventFilter(self)
            self.hide()

    def _update_geometry(self) -> None:
        controls_width = 72 + (0 if self.undo_button.isHidden() else self.undo_button.sizeHint().width() + 8)
        width = min(self.label.fontMetrics().horizontalAdvance(self.label.text()) + controls_width, MAX_WIDTH)
        height = self.heightForWidth(width)
        top = self._window.height() - height - BOTTOM_OFFSET
        self.setGeometry((self._window.width() - width) // 2, top, width, height)
