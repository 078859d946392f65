"""A layout that places widgets in a row and wraps them at the available width."""

from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtWidgets import QLayout, QLayoutItem, QStyle, QWidget


class FlowLayout(QLayout):
    def __init__(self, parent: QWidget | None = None, spacing: int = 8) -> None:
        super().__init__(parent)
        self._items: list[QLayoutItem] = []
        self.setContentsMargins(0, 0, 0, 0)
        self.setSpacing(spacing)

    def addItem(self, item: QLayoutItem) -> None:
        self._items.append(item)

    def count(self) -> int:
        return len(self._items)

    def itemAt(self, index: int) -> QLayoutItem | None:
        return self._items[index] if 0 <= index < len(self._items) else None

    def takeAt(self, index: int) -> QLayoutItem | None:
        return self._items.pop(index) if 0 <= index < len(self._items) else None

    def expandingDirections(self) -> Qt.Orientation:
        return Qt.Orientation(0)

    def hasHeightForWidth(self) -> bool:
        return True

    def heightForWidth(self, width: int) -> int:
        return self._compute_bounds(width).height()

    def sizeHint(self) -> QSize:
        return self._compute_bounds(100_000).size()

    def minimumSize(self) -> QSize:
        return QSize(0, self.sizeHint().height())

    def setGeometry(self, rect: QRect) -> None:
        super().setGeometry(rect)
        parent = self.parentWidget()
        direction = parent.layoutDirection() if parent else Qt.LayoutDirection.LeftToRight
        for item, item_rect in self._compute_rects(rect.width()):
            item.setGeometry(QStyle.visualRect(direction, rect, item_rect.translated(rect.topLeft())))

    def _compute_bounds(self, width: int) -> QRect:
        bounds = QRect()
        for _, item_rect in self._compute_rects(width):
            bounds = bounds.united(item_rect)
        return bounds

    def _compute_rects(self, width: int) -> list[tuple[QLayoutItem, QRect]]:
        rects = []
        x = y = line_height = 0
        for item in self._items:
            if item.isEmpty():
                continue
            size = item.sizeHint()
            if x and x + size.width() > width:
                x, y, line_height = 0, y + line_height + self.spacing(), 0
            rects.append((item, QRect(x, y, min(size.width(), width), size.height())))
            x += size.width() + self.spacing()
            line_height = max(line_height, size.height())
        return rects
