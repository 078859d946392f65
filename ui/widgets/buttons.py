"""Buttons and chips. They draw a focus ring for keyboard focus only."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

from PySide6.QtCore import QRectF, QSize, Qt, Signal
from PySide6.QtGui import QFocusEvent, QKeyEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QButtonGroup, QPushButton, QWidget

from ui.theme.icons import get_icon
from ui.theme.theme import get_font
from ui.widgets.flow_layout import FlowLayout
from ui.widgets.painting import draw_box
from ui.widgets.text import escape_mnemonics, escape_tooltip

ButtonLook = Literal["pill", "primary", "danger", "soft", "noted", "chip", "quiet", "link"]
ClickHandler = Callable[[], object]
_ICON_TOKENS = {"primary": "on_accent", "danger": "danger", "soft": "accent_text", "link": "accent_text"}


class Button(QPushButton):
    def __init__(
        self, text: str, on_click: ClickHandler | None = None, look: ButtonLook = "pill", *, icon_name: str = ""
    ) -> None:
        super().__init__(escape_mnemonics(text))
        self.setProperty("look", look)
        self.setFont(get_font(13, 500))
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setAutoDefault(False)
        # Wider than the icon, to leave a gap before the text.
        self.setIconSize(QSize(19, 16))
        self._keyboard_focus = False
        if icon_name:
            self.set_icon(icon_name)
        if on_click:
            self.clicked.connect(lambda: on_click())

    def setText(self, text: str) -> None:
        super().setText(escape_mnemonics(text))

    def set_icon(self, name: str) -> None:
        self.setIcon(get_icon(name, _ICON_TOKENS.get(self.property("look"), "dim")))

    def focusInEvent(self, event: QFocusEvent) -> None:
        if event.reason() not in (Qt.FocusReason.ActiveWindowFocusReason, Qt.FocusReason.PopupFocusReason):
            self._keyboard_focus = event.reason() != Qt.FocusReason.MouseFocusReason
        super().focusInEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and not self.isCheckable():
            self.click()
        else:
            super().keyPressEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        self.paint_focus_ring(4 if self.property("look") == "link" else 14)

    def paint_focus_ring(self, radius: float) -> None:
        if self._keyboard_focus and self.hasFocus():
            token = "text" if self.property("look") == "primary" else "accent"
            with QPainter(self) as painter:
                draw_box(painter, QRectF(self.rect()), radius, border=token, width=2)


class IconButton(Button):
    """An icon-only button. `name` is its tooltip and accessible name."""

    def __init__(
        self, icon_name: str, name: str, on_click: ClickHandler | None = None, look: ButtonLook = "quiet"
    ) -> None:
        super().__init__("", on_click, look, icon_name=icon_name)
        self.setProperty("round", True)
        self.setFixedSize(30, 30)
        self.setIconSize(QSize(16, 16))
        self.set_name(name)

    def set_name(self, name: str) -> None:
        self.setAccessibleName(name)
        self.setToolTip(escape_tooltip(name))


class Chip(Button):
    """A pill-shaped toggle button."""

    def __init__(self, text: str, on_click: ClickHandler | None = None) -> None:
        super().__init__(text, on_click, "chip")
        self.setCheckable(True)


class ChipGroup(QWidget):
    """A group of mutually exclusive chips. `chosen` is emitted on a click, but not by `set_value`."""

    chosen = Signal(object)

    def __init__(self, choices: Mapping[Any, str], name: str = "") -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.chips = {value: Chip(text) for value, text in choices.items()}
        self._group = QButtonGroup(self)
        flow = FlowLayout(self)
        for chip in self.chips.values():
            self._group.addButton(chip)
            flow.addWidget(chip)
        self.set_value(next(iter(choices)))
        self._group.buttonClicked.connect(lambda: self.chosen.emit(self.value))

    @property
    def value(self) -> Any:
        return next(value for value, chip in self.chips.items() if chip.isChecked())

    def set_value(self, value: Any) -> None:
        self.chips[value].setChecked(True)
