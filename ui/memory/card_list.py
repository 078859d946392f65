"""A paginated card list that preserves its scroll position and selection across reloads."""

from collections.abc import Awaitable, Callable
from typing import Any

from PySide6.QtCore import QItemSelection, QItemSelectionModel, QPoint, Qt, Signal
from PySide6.QtGui import QContextMenuEvent, QKeyEvent
from PySide6.QtWidgets import QListWidget, QWidget

from companion.core.events import ChangeTopic, RowsChanged
from companion.core.i18n import tr
from companion.core.types.browsing import ErasureCompleted
from ui.context import UiContext
from ui.memory.actions import SelectionActions
from ui.memory.card_delegate import CardDelegate, CardEntry
from ui.widgets.formatting import format_number
from ui.widgets.layout import make_column
from ui.widgets.reloader import DataReloader
from ui.widgets.text import escape_tooltip

PAGE_SIZE = 50
MAX_SELECTION = 500
PageFetcher = Callable[[int, int], Awaitable[list[CardEntry]]]
"""Called with (offset, limit)."""


class CardList(QListWidget):
    selection_changed = Signal(list)
    """Emitted with the selected values."""

    def __init__(
        self,
        context: UiContext,
        name: str,
        fetch_page: PageFetcher,
        placeholder: QWidget,
        *topics: ChangeTopic,
        flat: bool = False,
    ) -> None:
        super().__init__()
        self.entries: list[CardEntry] = []
        self._context = context
        self._actions = SelectionActions(context, self)
        self._fetch_page = fetch_page
        self._placeholder = placeholder
        self._delegate = CardDelegate(self, self.entries, flat)
        self._selected_keys: set[object] = set()
        self._selection_requested = False
        self._is_updating = False
        self._has_more = False
        self._is_stale = True
        self._selecting_all = False
        self.setAccessibleName(name)
        self.setProperty("look", "bare")
        self.setItemDelegate(self._delegate)
        self.setSelectionMode(self.SelectionMode.NoSelection if flat else self.SelectionMode.ExtendedSelection)
        self.setVerticalScrollMode(self.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.verticalScrollBar().setSingleStep(20)
        self.verticalScrollBar().valueChanged.connect(self._on_scroll)
        self.viewport().setAttribute(Qt.WidgetAttribute.WA_Hover)
        self.viewport().setLayout(make_column(placeholder))
        placeholder.hide()
        self.itemSelectionChanged.connect(self._on_selection_changed)
        self._topics = topics
        self._reloader = DataReloader(context, self, self._load_entries)
        context.changed.connect(self._on_changed)
        context.persona_changed.connect(self.refresh)
        context.subscribe(ErasureCompleted, self._on_erased, self)

    @property
    def selected_values(self) -> list[Any]:
        return [entry.value for entry in self.entries if entry.key in self._selected_keys]

    def refresh(self) -> None:
        self._is_stale = True
        self._reloader.invalidate()

    def reload_from_top(self) -> None:
        """Scroll to the top and reload, for use after the query changes."""
        self._is_stale, self._selecting_all = True, False
        self.verticalScrollBar().setValue(0)
        self._reloader.force_reload()

    def select_keys(self, *keys: object) -> None:
        """Select the entries with `keys`, now or once loaded, without emitting `selection_changed`."""
        self._selected_keys, self._selection_requested = set(keys), True
        self._set_entries(list(self.entries))

    def selectAll(self) -> None:
        """Select up to `MAX_SELECTION` rows, including rows that are not loaded yet."""
        self._selecting_all = True
        self._reloader.invalidate()

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        self._actions.show_menu(self.selected_values, event.globalPos())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            self._actions.delete_selection(self.selected_values)
        elif event.key() == Qt.Key.Key_Escape:
            self.clearSelection()
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self.currentIndex().isValid():
            self.activated.emit(self.currentIndex())
        else:
            super().keyPressEvent(event)

    async def _load_entries(self) -> None:
        """If stale, reload through the last visible or selected row. Otherwise append the next page."""
        entries = [] if self._is_stale else list(self.entries)
        self._is_stale, has_more, selecting_all = False, True, self._selecting_all
        selected_ends = (index.row() + 1 for index in self.selectedIndexes())
        row_count = max(self.indexAt(QPoint(8, 0)).row() + PAGE_SIZE, len(entries) + 1, *selected_ends)
        row_count = max(row_count, MAX_SELECTION + 1) if selecting_all else row_count
        while has_more and len(entries) < row_count:
            limit = min(max(PAGE_SIZE, row_count - len(entries)), 4 * PAGE_SIZE)
            entries += (page := await self._fetch_page(len(entries), limit))
            has_more = len(page) == limit
        self._has_more = has_more
        self._set_entries(list({entry.key: entry for entry in entries}.values()))
        self._placeholder.setVisible(not entries)
        if selecting_all and self._selecting_all:
            self._select_up_to_limit()

    def _select_up_to_limit(self) -> None:
        self._selecting_all, model = False, self.model()
        selection = QItemSelection(model.index(0, 0), model.index(min(self.count(), MAX_SELECTION) - 1, 0))
        self.selectionModel().select(selection, QItemSelectionModel.SelectionFlag.ClearAndSelect)
        if self.count() > MAX_SELECTION:
            message = tr("Selected the first {count}, the most at one time.")
            self._context.show_toast(message.format(count=format_number(MAX_SELECTION)))

    def _set_entries(self, entries: list[CardEntry]) -> None:
        previous_values, bar = self.selected_values, self.verticalScrollBar()
        top, current = self.indexAt(QPoint(8, 0)), self.currentIndex()
        top_key, current_key = (self.entries[index.row()].key if index.isValid() else None for index in (top, current))
        offset, rows = self.visualRect(top).y(), {entry.key: row for row, entry in enumerate(entries)}
        self._is_updating = True
        self.setAutoScroll(False)
        self._patch_rows(entries, set(rows))
        if current_key and current_key in rows:
            self.setCurrentRow(rows[current_key], QItemSelectionModel.SelectionFlag.NoUpdate)
        if bar.value() and top_key and top_key in rows and rows[top_key] != top.row():
            self.doItemsLayout()
            bar.setValue(bar.value() + self.visualItemRect(self.item(rows[top_key])).y() - offset)
        self.setAutoScroll(True)
        self._apply_selection()
        self._is_updating = False
        if self.selected_values != previous_values and not self._selection_requested:
            self._on_selection_changed()

    def _patch_rows(self, entries: list[CardEntry], remaining_keys: set[object]) -> None:
        """Update only the rows that differ from `entries`."""
        current = self.entries
        for row, entry in enumerate(entries):
            while row < len(current) and current[row].key not in remaining_keys:
                self.takeItem(row)
                del current[row]
            remaining_keys.remove(entry.key)
            if row == len(current) or current[row].key != entry.key:
                current.insert(row, entry)
                self.insertItem(row, "")
            elif current[row] == entry and self.item(row).sizeHint() == self._delegate.get_row_size(row):
                continue
            current[row], item = entry, self.item(row)
            item.setText(". ".join(filter(None, (entry.title, entry.detail, entry.tag))))
            item.setToolTip(escape_tooltip(f"{entry.title}\n{entry.detail}"))
            item.setSizeHint(self._delegate.get_row_size(row))
        self.model().removeRows(len(entries), len(current) - len(entries))
        del current[len(entries) :]

    def _apply_selection(self) -> None:
        rows = {row for row, entry in enumerate(self.entries) if entry.key in self._selected_keys}
        if rows != (selected := {index.row() for index in self.selectedIndexes()}):
            for row in rows ^ selected:
                self.item(row).setSelected(row in rows)
            if rows and self._selection_requested:
                self.setCurrentRow(min(rows), QItemSelectionModel.SelectionFlag.NoUpdate)

    def _on_selection_changed(self) -> None:
        if not self._is_updating:
            self._selecting_all = False
            self._selected_keys = {self.entries[index.row()].key for index in self.selectedIndexes()}
            self._selection_requested = False
            self.selection_changed.emit(self.selected_values)

    def _on_scroll(self, value: int) -> None:
        if self._has_more and value > self.verticalScrollBar().maximum() - self.height():
            self._has_more = False
            self._reloader.invalidate()

    def _on_changed(self, change: RowsChanged) -> None:
        if change.has_topic(*self._topics):
            self.refresh()

    def _on_erased(self, _: ErasureCompleted) -> None:
        self._set_entries([])
        self.reload_from_top()
