"""A radio button drawn as a card with a title and description."""

from PySide6.QtCore import QPoint, QRectF, QSize
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QRadioButton, QSizePolicy, QWidget

from ui.widgets.layout import make_column, make_row
from ui.widgets.painting import draw_box
from ui.widgets.text import ElidedLabel, Label

INDICATOR_WIDTH = 44


class RadioCard(QRadioButton):
    def __init__(self, title: str, text: str, *trailing: QWidget, leading: QWidget | None = None) -> None:
        super().__init__()
        self._title = ElidedLabel(look="strong")
        self._text = Label(look="dim", wrap=True)
        texts = make_column(self._title, self._text, spacing=2)
        margins = INDICATOR_WIDTH, 10, 16, 10
        self._box = make_row(*filter(None, [leading]), texts, *trailing, spacing=12, margins=margins)
        self._box.setStretchFactor(texts, 1)
        self.setLayout(self._box)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Preferred)
        self.set_texts(title, text)

    def set_texts(self, title: str, text: str) -> None:
        self._title.setText(title)
        self._text.setText(text)
        self.setAccessibleName(title)
        self.setAccessibleDescription(text)

    def sizeHint(self) -> QSize:
        return self._box.sizeHint()

    def minimumSizeHint(self) -> QSize:
        return self._box.minimumSize()

    def hitButton(self, position: QPoint) -> bool:
        return self.rect().contains(position)

    def paintEvent(self, event: QPaintEvent) -> None:
        is_checked = self.isChecked()
        border = "accent" if is_checked or self.hasFocus() else "edge" if self.underMouse() else "line"
        indicator = QRectF(INDICATOR_WIDTH / 2 - 8, self.height() / 2 - 9, 18, 18)
        with QPainter(self) as painter:
            fill = "soft" if is_checked else "card"
            draw_box(painter, QRectF(self.rect()), 12, fill, border, 2 if self.hasFocus() else 1)
            if is_checked:
                draw_box(painter, indicator, 9, "on_accent", "accent", 5)
            else:
                draw_box(painter, indicator, 9, "card", "edge")
