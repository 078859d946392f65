"""Labels and tooltips that never interpret their text as HTML."""

import html
from typing import Literal

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QFont, QPainter, QPaintEvent
from PySide6.QtWidgets import QLabel, QWidget

from ui.theme.theme import get_font

LabelLook = Literal["title", "heading", "strong", "body", "dim", "small", "caption", "accent", "error"]
_FONTS: dict[LabelLook, tuple[int, int]] = {
    "title": (20, 600),
    "heading": (16, 600),
    "strong": (14, 600),
    "body": (14, 400),
    "dim": (13, 400),
    "small": (12, 400),
    "caption": (11, 600),
    "accent": (13, 400),
    "error": (13, 400),
}


class Label(QLabel):
    def __init__(
        self, text: str = "", look: LabelLook = "body", *, wrap: bool = False, selectable: bool = False
    ) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setText(text)
        self.setProperty("look", look)
        self.setWordWrap(wrap)
        font = get_font(*_FONTS[look])
        if look == "caption":
            font.setCapitalization(QFont.Capitalization.AllUppercase)
            font.setLetterSpacing(QFont.SpacingType.AbsoluteSpacing, 0.4)
        self.setFont(font)
        if wrap:
            # Otherwise one long word would set the minimum width of the whole window.
            self.setMinimumWidth(1)
        if selectable:
            self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)


class StatusLabel(Label):
    """A label that is hidden while its text is empty."""

    def __init__(self, look: LabelLook = "error") -> None:
        super().__init__(look=look, wrap=True, selectable=True)
        self.hide()

    def set_status(self, text: str) -> None:
        self.setText(text)
        self.setVisible(bool(text))


class ElidedLabel(Label):
    """A single-line label that elides its text with "…" to fit its width."""

    def minimumSizeHint(self) -> QSize:
        return QSize(0, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        line = self.fontMetrics().elidedText(" ".join(self.text().split()), Qt.TextElideMode.ElideRight, self.width())
        with QPainter(self) as painter:
            painter.drawText(self.rect(), self.alignment(), line)


def escape_tooltip(text: str) -> str:
    """Escape `text` for `setToolTip` and ToolTipRole, which would otherwise auto-detect HTML."""
    return f'<p style="white-space: pre-wrap">{html.escape(text)}</p>'


def escape_mnemonics(text: str) -> str:
    """Escape "&" in `text` for menus, tabs and check boxes, which treat it as a mnemonic marker."""
    return text.replace("&", "&&")


def set_look(widget: QWidget, look: str) -> None:
    """Set the `look` style property of `widget` and repolish it, so that a visible widget updates."""
    widget.setProperty("look", look)
    widget.style().unpolish(widget)
    widget.style().polish(widget)
    widget.update()
