"""A scrollable column of message rows that preserves the scroll position as rows are added, removed or resized."""

from collections.abc import Sequence

from PySide6.QtCore import QPoint, Qt, Signal
from PySide6.QtGui import QFocusEvent, QKeyEvent, QResizeEvent
from PySide6.QtWidgets import QAbstractScrollArea, QBoxLayout, QFrame, QWidget

from companion.core.i18n import tr
from ui.chat.bubble import MessageBubble
from ui.widgets.buttons import IconButton
from ui.widgets.layout import Separator, make_column, make_row

MAX_COLUMN_WIDTH = 740
SIDE_MARGIN = 20
END_MARGIN = 12
BOTTOM_THRESHOLD = 24


class MessageScrollArea(QAbstractScrollArea):
    scrolled = Signal()
    focus_left = Signal()

    def __init__(self, tail: QWidget) -> None:
        """`tail` is shown below the last message of the conversation."""
        super().__init__()
        self.setAccessibleName(tr("Messages"))
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.viewport().setAutoFillBackground(False)
        self.verticalScrollBar().setSingleStep(28)
        self.canvas = QWidget(self.viewport())
        self.rows: Sequence[MessageBubble] = ()
        self.auto_scroll = True
        """Whether the view is at the end of the conversation, where it stays as content is added."""
        self._at_end = True
        self._in_layout = False
        self._tail = tail
        tail.setParent(self.canvas)
        self.latest_button = IconButton("latest", tr("Go to the latest message"), look="pill")
        self.latest_button.setParent(self)
        self.latest_button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.latest_button.hide()

    @property
    def column_width(self) -> int:
        return min(MAX_COLUMN_WIDTH, self.width() - 2 * SIDE_MARGIN)

    def set_rows(self, rows: Sequence[MessageBubble], at_end: bool) -> None:
        new_rows = set(rows)
        focus_index = next((index for index, row in enumerate(self.rows) if row.text.hasFocus()), None)
        lost_focus = focus_index is not None and self.rows[focus_index] not in new_rows
        anchor = next((row for row in self._list_anchors() if row in new_rows), None)
        self.rows, self._at_end = rows, at_end
        self._lay_out_rows(anchor)
        if lost_focus and rows:
            rows[min(focus_index or 0, len(rows) - 1)].setFocus()

    def update_layout(self) -> None:
        self._lay_out_rows(next(iter(self._list_anchors()), None))

    def scroll_to(self, row: MessageBubble) -> None:
        self.verticalScrollBar().setValue(row.y() - max(END_MARGIN, (self.viewport().height() - row.height()) // 3))

    def is_near_top(self) -> bool:
        return self.verticalScrollBar().value() < self.viewport().height() // 2

    def is_near_bottom(self) -> bool:
        bar = self.verticalScrollBar()
        return bar.maximum() - bar.value() < self.viewport().height() // 2

    def focus_row(self, index: int) -> None:
        row = self.rows[index]
        row.setFocus(Qt.FocusReason.TabFocusReason)
        if not self.viewport().rect().contains(row.geometry().translated(self.canvas.pos())):
            self.scroll_to(row)

    def scrollContentsBy(self, dx: int, dy: int) -> None:
        bar = self.verticalScrollBar()
        self.canvas.move(0, -bar.value())
        if not self._in_layout:
            self.auto_scroll = self._at_end and bar.maximum() - bar.value() <= BOTTOM_THRESHOLD
            self.latest_button.setVisible(not self.auto_scroll)
            self.scrolled.emit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.update_layout()
        self.latest_button.move(self.rect().bottomLeft() + QPoint(self.width() // 2 - 15, -40))

    def focusInEvent(self, event: QFocusEvent) -> None:
        if self.rows and event.reason() in (Qt.FocusReason.TabFocusReason, Qt.FocusReason.BacktabFocusReason):
            bottom = self.verticalScrollBar().value() + self.viewport().height()
            self.focus_row(max(0, sum(row.y() < bottom for row in self.rows) - 1))

    def focusNextPrevChild(self, forward: bool) -> bool:
        """Treat all messages as one Tab stop. The arrow keys move between them."""
        self.setFocus(Qt.FocusReason.OtherFocusReason)
        return super().focusNextPrevChild(forward)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        index = next((index for index, row in enumerate(self.rows) if row.text.hasFocus()), None)
        step = {Qt.Key.Key_Up: -1, Qt.Key.Key_Down: 1}.get(Qt.Key(event.key()))
        if event.key() == Qt.Key.Key_End:
            self.latest_button.click()
        elif index is None or step is None:
            super().keyPressEvent(event)
        elif 0 <= index + step < len(self.rows):
            self.focus_row(index + step)
        elif step > 0 and self._at_end:
            self.focus_left.emit()

    def _list_anchors(self) -> list[MessageBubble]:
        """Return the rows from the first visible one downward, then the rows above it, nearest first."""
        top = self.verticalScrollBar().value()
        hidden_count = sum(row.geometry().bottom() < top for row in self.rows)
        return [*self.rows[hidden_count:], *reversed(self.rows[:hidden_count])]

    def _lay_out_rows(self, anchor: MessageBubble | None) -> None:
        bar, width = self.verticalScrollBar(), self.column_width
        offset = bar.value() - anchor.bubble_top if anchor else 0
        left, y = (self.width() - width) // 2, END_MARGIN
        for row in self.rows:
            row.fit_width(width)
            row.move(left, y)
            y += row.height()
        self._tail.setVisible(self._at_end)
        self._tail.setGeometry(left, y, width, self._tail.sizeHint().height())
        self.canvas.resize(self.viewport().width(), y + self._tail.height() + END_MARGIN)
        self._in_layout = True
        bar.setPageStep(self.viewport().height())
        bar.setRange(0, max(0, self.canvas.height() - self.viewport().height()))
        bar.setValue(bar.maximum() if self.auto_scroll else offset + (anchor.bubble_top if anchor else 0))
        self._in_layout = False
        self.auto_scroll = self._at_end and bar.value() == bar.maximum()
        self.latest_button.setVisible(not self.auto_scroll)


def make_chat_layout(header: QWidget, messages: QWidget, *footer_widgets: QWidget) -> QBoxLayout:
    footer = QWidget()
    footer.setMaximumWidth(MAX_COLUMN_WIDTH)
    footer.setLayout(make_column(*footer_widgets))
    footer_row = make_row(None, footer, None, spacing=0, margins=(SIDE_MARGIN, 4, SIDE_MARGIN, 24))
    footer_row.setStretch(1, 1000)
    layout = make_column(header, Separator(), messages, footer_row, spacing=0)
    layout.setStretch(2, 1)
    return layout
