"""The erasure preview as a list with a check box on every row."""

from collections.abc import Sequence
from typing import Any

from PySide6.QtCore import QAbstractListModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtWidgets import QListView

from companion.core.clock import Clock
from companion.core.i18n import tr
from companion.core.text import truncate_text
from companion.core.types.erasure import DAMAGED_COPY, ErasureItem, ErasureKey
from ui.memory.formatting import join_details
from ui.widgets.formatting import format_date

MAX_ROW_CHARACTERS = 400
ModelIndex = QModelIndex | QPersistentModelIndex


class EraseListModel(QAbstractListModel):
    choice_changed = Signal()

    def __init__(self, clock: Clock) -> None:
        super().__init__()
        self.choices: dict[ErasureKey, bool] = {}
        self._clock = clock
        self._items: list[ErasureItem] = []

    def set_items(self, items: Sequence[ErasureItem]) -> None:
        """Show `items`. Rows that are already listed keep their index, so that none moves under the pointer."""
        by_key = {item.key: item for item in items}
        for index in reversed([index for index, item in enumerate(self._items) if item.key not in by_key]):
            self.beginRemoveRows(QModelIndex(), index, index)
            del self._items[index]
            self.endRemoveRows()
        self._items = [by_key.pop(item.key) for item in self._items]
        if self._items:
            self.dataChanged.emit(self.index(0), self.index(len(self._items) - 1))
        if by_key:
            self.beginInsertRows(QModelIndex(), len(self._items), len(self._items) + len(by_key) - 1)
            self._items += by_key.values()
            self.endInsertRows()

    def clear_items(self) -> None:
        self.beginResetModel()
        self._items, self.choices = [], {}
        self.endResetModel()

    def set_all_checked(self, is_checked: bool) -> None:
        """Damaged copies are not checked in bulk, because deleting one needs agreement by name."""
        keys = [item.key for item in self._items if not (is_checked and item.key.table == DAMAGED_COPY)]
        self.choices |= dict.fromkeys(keys, is_checked)
        self.set_items(self._items)
        self.choice_changed.emit()

    def rowCount(self, parent: ModelIndex | None = None) -> int:
        return 0 if parent is not None and parent.isValid() else len(self._items)

    def flags(self, index: ModelIndex) -> Qt.ItemFlag:
        return super().flags(index) | Qt.ItemFlag.ItemIsUserCheckable

    def data(self, index: ModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        item = self._items[index.row()]
        if role == Qt.ItemDataRole.CheckStateRole:
            return Qt.CheckState.Checked if self.choices.get(item.key, item.is_selected) else Qt.CheckState.Unchecked
        if role == Qt.ItemDataRole.DisplayRole:
            details = join_details(item.label, *([format_date(item.time, self._clock)] if item.time else []))
            return f"{details}\n{truncate_text(item.text, MAX_ROW_CHARACTERS)}"
        return None

    def setData(self, index: ModelIndex, value: Any, role: int = Qt.ItemDataRole.EditRole) -> bool:
        if role != Qt.ItemDataRole.CheckStateRole:
            return False
        self.choices[self._items[index.row()].key] = Qt.CheckState(value) is Qt.CheckState.Checked
        self.dataChanged.emit(index, index)
        self.choice_changed.emit()
        return True


def create_erase_list(model: EraseListModel) -> QListView:
    view = QListView(wordWrap=True, spacing=4)
    view.setAccessibleName(tr("What will be erased"))
    view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    view.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
    view.setResizeMode(QListView.ResizeMode.Adjust)
    view.setLayoutMode(QListView.LayoutMode.Batched)
    view.setModel(model)
    model.setParent(view)
    return view
