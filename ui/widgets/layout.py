"""Layout helpers and container widgets, on an 8 px grid."""

from typing import Literal, TypeVar

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QFrame, QHBoxLayout, QLayout, QScrollArea, QVBoxLayout, QWidget

from ui.theme.icons import get_icon
from ui.widgets.text import ElidedLabel, Label

LayoutItem = QWidget | QLayout | int | None
"""An int is fixed spacing in pixels, and None is a stretch."""
Margins = int | tuple[int, int, int, int]
BoxLayoutT = TypeVar("BoxLayoutT", bound=QBoxLayout)
PANE_MARGINS = (28, 20, 28, 20)


def make_row(*items: LayoutItem, spacing: int = 8, margins: Margins = 0) -> QHBoxLayout:
    return _fill_layout(QHBoxLayout(), items, spacing, margins)


def make_column(*items: LayoutItem, spacing: int = 8, margins: Margins = 0) -> QVBoxLayout:
    return _fill_layout(QVBoxLayout(), items, spacing, margins)


def _fill_layout(layout: BoxLayoutT, items: tuple[LayoutItem, ...], spacing: int, margins: Margins) -> BoxLayoutT:
    layout.setSpacing(spacing)
    layout.setContentsMargins(*((margins,) * 4 if isinstance(margins, int) else margins))
    for item in items:
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, int):
            layout.addSpacing(item)
        elif isinstance(item, QLayout):
            layout.addLayout(item)
        else:
            layout.addWidget(item)
    return layout


def clear_layout(layout: QLayout) -> None:
    while item := layout.takeAt(0):
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()
        elif child_layout := item.layout():
            clear_layout(child_layout)


def fix_tab_order(container: QWidget) -> None:
    """Move the children of `container` to its position in the tab order. Qt puts widgets added late at the end."""
    previous = container.previousInFocusChain()
    while previous and previous is not container and previous.focusPolicy() == Qt.FocusPolicy.NoFocus:
        previous = previous.previousInFocusChain()
    for widget in container.findChildren(QWidget):
        takes_focus = widget.focusPolicy() != Qt.FocusPolicy.NoFocus and not widget.focusProxy()
        if previous and takes_focus and widget.window() is container.window():
            QWidget.setTabOrder(previous, widget)
            previous = widget


def make_scroll_area(layout: QLayout) -> QScrollArea:
    content = QWidget()
    content.setLayout(layout)
    area = QScrollArea()
    area.setWidgetResizable(True)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setWidget(content)
    return area


class CardFrame(QFrame):
    """A frame with a vertical layout, styled by `look` as a card, an inset well, a side panel or a notice."""

    def __init__(
        self,
        *items: LayoutItem,
        look: Literal["card", "well", "side", "notice"] = "card",
        spacing: int = 8,
        margins: Margins = 16,
    ) -> None:
        super().__init__()
        self.setProperty("look", look)
        self.body = make_column(*items, spacing=spacing, margins=margins)
        self.setLayout(self.body)


class Separator(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.setProperty("look", "rule")
        self.setFixedHeight(1)


class PaneHeader(QWidget):
    def __init__(self, title: str, subtitle: str = "", *actions: QWidget, wrap: bool = False) -> None:
        super().__init__()
        self.title = ElidedLabel(title, "title")
        self.subtitle = Label(subtitle, "dim", wrap=True) if wrap else ElidedLabel(subtitle, "dim")
        layout = make_row(make_column(self.title, self.subtitle, spacing=2), *actions)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        self.set_subtitle(subtitle)

    def set_subtitle(self, text: str) -> None:
        self.subtitle.setText(text)
        self.subtitle.setVisible(bool(text))


class EmptyState(QWidget):
    """A placeholder for an empty view, with an icon, a title, a description and action buttons."""

    def __init__(self, icon_name: str, title: str, text: str = "", *actions: QWidget) -> None:
        super().__init__()
        self.title = Label(title, "heading", wrap=True)
        self.text = Label(text, "dim", wrap=True)
        icon_label = Label()
        icon_label.setPixmap(get_icon(icon_name, "edge").pixmap(40))
        for label in (icon_label, self.title, self.text):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        middle = QWidget()
        middle.setMaximumWidth(420)
        middle.setLayout(make_column(None, icon_label, self.title, self.text, 8, make_row(None, *actions, None), None))
        layout = make_row(None, middle, None, margins=16)
        layout.setStretch(1, 100)
        self.setLayout(layout)
