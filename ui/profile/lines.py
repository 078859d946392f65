"""A scrolling column of titled cards whose rows are memories. The profile and the timeline both use it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from PySide6.QtCore import QPoint, QRectF, Qt, Signal
from PySide6.QtGui import QContextMenuEvent, QKeyEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QAbstractButton, QBoxLayout, QSizePolicy, QWidget

from companion.core.i18n import tr
from companion.core.types.memories import Memory
from ui.memory.formatting import format_title
from ui.widgets.buttons import IconButton
from ui.widgets.layout import CardFrame, fix_tab_order, make_column, make_row, make_scroll_area
from ui.widgets.painting import draw_box
from ui.widgets.text import Label, StatusLabel

K = TypeVar("K")
W = TypeVar("W", bound=QWidget)


@dataclass(frozen=True)
class LineData:
    memory: Memory
    date: str
    remark: str = ""
    message_id: int | None = None
    """If set, the line has a button that opens this message."""


class MemoryLine(QAbstractButton):
    def __init__(self, column: "LineColumn", data: LineData) -> None:
        super().__init__()
        self.data = data
        self._column = column
        self._text, self._remark, self._date = Label(wrap=True), StatusLabel("small"), Label(look="small")
        self._remark.setTextInteractionFlags(Qt.TextInteractionFlag.NoTextInteraction)
        self._chat_button = IconButton("chat", tr("Open in chat"), self._request_message)
        row = make_row(make_column(self._text, self._remark, spacing=2), self._date, self._chat_button)
        row.setStretch(0, 1)
        row.setContentsMargins(8, 5, 8, 5)
        self.setLayout(row)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Preferred)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_Hover)
        self.clicked.connect(lambda: column.selected.emit(self.data.memory))

    def set_data(self, data: LineData) -> None:
        self.data = data
        self._text.setText(format_title(data.memory))
        self._remark.set_status(data.remark)
        self._date.setText(data.date)
        self._chat_button.setVisible(data.message_id is not None)
        self.setAccessibleName(self._text.text())
        self.setAccessibleDescription(f"{data.date} {data.remark}")

    def paintEvent(self, event: QPaintEvent) -> None:
        fill = "soft" if self._column.selected_id == self.data.memory.id else "side" if self.underMouse() else ""
        with QPainter(self) as painter:
            draw_box(painter, QRectF(self.rect()), 8, fill, "accent" if self.hasFocus() else "", 2)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        self._column.menu_requested.emit(self.data.memory, event.globalPos())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._column.edit_requested.emit(self.data.memory)
        elif event.key() in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            self._column.delete_requested.emit(self.data.memory)
        elif event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down):
            self._column.move_focus(self, 1 if event.key() == Qt.Key.Key_Down else -1)
        else:
            super().keyPressEvent(event)

    def _request_message(self) -> None:
        self._column.message_requested.emit(self.data.message_id)


class LineGroup(CardFrame):
    """A card with a heading, `header_widgets` beside it, and lines below."""

    def __init__(self, column: "LineColumn", title: str, *header_widgets: QWidget) -> None:
        super().__init__(spacing=0, margins=8)
        self.lines: dict[int, MemoryLine] = {}
        self._column = column
        self._rows = make_column(spacing=0)
        heading = Label(title, "strong")
        heading.setMinimumHeight(30)
        self.setAccessibleName(title)
        self.body.addLayout(make_row(heading, *header_widgets or (None,), margins=(8, 0, 0, 0)))
        self.body.addLayout(self._rows)

    def set_lines(self, lines: Sequence[LineData]) -> None:
        data_by_id = {data.memory.id: data for data in lines}
        sync_widgets(self._rows, self.lines, list(data_by_id), lambda key: MemoryLine(self._column, data_by_id[key]))
        for memory_id, line in self.lines.items():
            line.set_data(data_by_id[memory_id])


class LineColumn(QWidget):
    selected = Signal(object)
    edit_requested = Signal(object)
    delete_requested = Signal(object)
    menu_requested = Signal(object, QPoint)
    message_requested = Signal(int)

    def __init__(self, name: str) -> None:
        super().__init__()
        self.selected_id: int | None = None
        self.content = make_column(margins=(0, 0, 8, 20))
        self.scroll_area = make_scroll_area(make_column(self.content, None, spacing=0))
        self.setAccessibleName(name)
        self.setLayout(make_column(self.scroll_area))

    def set_selected_id(self, memory_id: int | None) -> None:
        self.selected_id = memory_id
        for line in self.findChildren(MemoryLine):
            line.update()

    def list_lines(self) -> list[MemoryLine]:
        """Return the visible lines from top to bottom."""
        lines = [line for line in self.findChildren(MemoryLine) if line.isVisible()]
        return sorted(lines, key=lambda line: line.mapTo(self, QPoint()).y())

    def move_focus(self, line: MemoryLine, step: int) -> None:
        lines = self.list_lines()
        target = lines[min(max(lines.index(line) + step, 0), len(lines) - 1)]
        target.setFocus()
        self.scroll_area.ensureWidgetVisible(target, 0, 40)

    def focus_selected_line(self) -> None:
        if line := next((line for line in self.list_lines() if line.data.memory.id == self.selected_id), None):
            line.setFocus()

    def update_tab_order(self, groups: Mapping[K, LineGroup], *more_buttons: QWidget) -> None:
        """Make Tab follow the layout. `fix_tab_order` uses the order of children, which `raise_` changes."""
        for group in groups.values():
            for widget in (group, *group.lines.values()):
                widget.raise_()
        for button in more_buttons:
            button.raise_()
        fix_tab_order(self)


def sync_widgets(layout: QBoxLayout, widgets: dict[K, W], keys: Sequence[K], create_widget: Callable[[K], W]) -> None:
    """Make `widgets` and `layout` hold one widget for each of `keys`, in order. Kept widgets keep the focus."""
    previous = dict(widgets)
    widgets.clear()
    for key in previous.keys() - set(keys):
        layout.removeWidget(previous[key])
        previous[key].hide()
        previous[key].deleteLater()
    for index, key in enumerate(keys):
        widget = widgets[key] = previous.get(key) or create_widget(key)
        if layout.indexOf(widget) != index:
            layout.removeWidget(widget)
            layout.insertWidget(index, widget)
