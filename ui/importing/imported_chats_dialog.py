"""The dialog that lists imported chats and past imports, with the actions on them."""

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from PySide6.QtCore import QAbstractListModel, QModelIndex, QPersistentModelIndex, QRectF, QSize, Qt
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QLineEdit, QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem, QWidget
from shiboken6 import isValid

from companion.core.clock import Clock
from companion.core.errors import CompanionError
from companion.core.events import ChangeTopic
from companion.core.i18n import tr
from companion.core.types.imports import ImportedChat, ImportRecord, ImportReport
from ui.context import UiContext
from ui.importing.formatting import format_consolidation_cost, format_date_range, format_message_count
from ui.theme.theme import get_font
from ui.widgets.buttons import Button, ButtonLook, ChipGroup
from ui.widgets.dialogs import StandardDialog, confirm_action
from ui.widgets.formatting import format_date
from ui.widgets.layout import EmptyState, make_row
from ui.widgets.painting import draw_box, draw_elided_text
from ui.widgets.progress import ProgressWidget
from ui.widgets.reloader import DataReloader
from ui.widgets.text import StatusLabel

CHATS, IMPORTS = "chats", "imports"
MAX_PROBLEMS = 3


Index = QModelIndex | QPersistentModelIndex
_ROOT = QModelIndex()
_ROW_HEIGHT = 52


@dataclass(frozen=True)
class ImportListEntry:
    id: int
    title: str
    get_detail: Callable[[], str]


class _ImportListModel(QAbstractListModel):
    entries: Sequence[ImportListEntry] = ()

    def rowCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.entries)

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        entry = self.entries[index.row()]
        if role == Qt.ItemDataRole.AccessibleDescriptionRole:
            return entry.get_detail()
        return entry.title if role == Qt.ItemDataRole.DisplayRole else None


class _ImportListDelegate(QStyledItemDelegate):
    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(0, _ROW_HEIGHT)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        painter.save()
        if option.state & QStyle.StateFlag.State_Selected:
            draw_box(painter, QRectF(option.rect).adjusted(2, 2, -2, -2), 6, "soft")
        line_rect = QRectF(option.rect).adjusted(12, 6, -12, -_ROW_HEIGHT / 2)
        draw_elided_text(painter, line_rect, index.data(), "text", get_font(14, 500))
        detail = index.data(Qt.ItemDataRole.AccessibleDescriptionRole)
        draw_elided_text(painter, line_rect.translated(0, line_rect.height()), detail, "dim", get_font(12))
        painter.restore()


class ImportListView(QListView):
    """A virtualized list of two-line rows."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._model = _ImportListModel(self)
        self.setAccessibleName(name)
        self.setModel(self._model)
        self.setItemDelegate(_ImportListDelegate(self))
        self.setUniformItemSizes(True)

    @property
    def current_id(self) -> int | None:
        index = self.currentIndex()
        return self._model.entries[index.row()].id if index.isValid() else None

    def set_entries(self, entries: Sequence[ImportListEntry]) -> None:
        """Replace the rows with `entries`, preserving the current row if its id is still present."""
        current_id = self.current_id
        self._model.beginResetModel()
        self._model.entries = entries
        self._model.endResetModel()
        row = next((index for index, entry in enumerate(entries) if entry.id == current_id), 0)
        self.setCurrentIndex(self._model.index(row))


async def confirm_consolidation(context: UiContext, parent: QWidget, chats: Sequence[ImportedChat]) -> bool:
    """Show the cost of consolidating `chats` and queue them if the user confirms. Return whether they did."""
    cost_text = format_consolidation_cost(
        context, sum(chat.held_session_count for chat in chats), sum(chat.held_token_count for chat in chats)
    )
    description = tr("Thinking back turns old chats into memories, in the background.")
    text = f"{description} {cost_text}"
    if is_confirmed := await confirm_action(parent, tr("Think back?"), text, tr("Think back"), danger=False):
        await context.app.consolidation.enqueue_imported(context.persona.id, chat_ids=[chat.id for chat in chats])
        context.show_toast(tr("Thinking back has started. New memories will appear as it goes."))
    return is_confirmed


class ImportedChatsDialog(StandardDialog):
    def __init__(self, context: UiContext, on_import_more: Callable[[], None]) -> None:
        super().__init__(context.window, tr("Imported chats"))
        self._context = context
        self._imports = context.app.imports
        self._chats: dict[int, ImportedChat] = {}
        self._records: dict[int, ImportRecord] = {}
        self._busy = False

        self._view_selector = ChipGroup({CHATS: tr("Chats"), IMPORTS: tr("Imports")}, tr("Show"))
        self._filter = QLineEdit(placeholderText=tr("Filter by name"), clearButtonEnabled=True)
        self._filter.setAccessibleName(tr("Filter by name"))
        self._list_view = ImportListView(tr("Imported"))
        self._empty_state = EmptyState("import", "")
        self._open_button = self._create_button(tr("Open"), self._open_chat)
        self._continue_button = self._create_button(tr("Continue it…"), self._continue_chat)
        self._resume_button = self._create_button(tr("Resume"), self._resume_import)
        self._consolidate_button = self._create_button(tr("Think back…"), self._consolidate_entry)
        self._remove_button = self._create_button(tr("Remove…"), self._remove_entry, "danger")
        self._status = StatusLabel("dim")
        self._progress = ProgressWidget()

        filter_row = make_row(self._view_selector, self._filter)
        filter_row.setAlignment(self._view_selector, Qt.AlignmentFlag.AlignVCenter)
        self.body.addLayout(filter_row)
        self.body.addWidget(self._list_view, 1)
        self.body.addWidget(self._empty_state, 1)
        actions = (self._open_button, self._continue_button, self._resume_button, self._consolidate_button)
        self.body.addLayout(make_row(*actions, None, self._remove_button))
        self.body.addWidget(self._status)
        self.body.addWidget(self._progress)
        self._empty_state.hide()
        import_button = Button(tr("Import more…"), self.reject, icon_name="import")
        import_button.clicked.connect(lambda: on_import_more())
        self.buttons.insertWidget(0, import_button)
        self._stop_button = Button(tr("Stop thinking back"), lambda: context.run(self._stop_consolidation(), self))
        self.buttons.insertWidget(1, self._stop_button)
        self._stop_button.hide()
        self.resize(620, 540)

        self._view_selector.chosen.connect(self._update_list)
        self._filter.textChanged.connect(self._update_list)
        self._list_view.selectionModel().currentChanged.connect(self._update_buttons)
        self._list_view.activated.connect(self._open_button.click)
        self._reloader = DataReloader(context, self, self._load_data, ChangeTopic.IMPORT, ChangeTopic.SESSION)
        self._update_buttons()

    def _create_button(
        self, text: str, action: Callable[[int], Coroutine[Any, Any, None]], look: ButtonLook = "pill"
    ) -> Button:
        return Button(text, lambda: self._context.run(action(self._list_view.current_id or 0), self), look)

    async def _load_data(self) -> None:
        if self._busy:
            return
        chats, records = await self._imports.list_chats(self._context.persona.id), await self._imports.list_imports()
        if not (self._chats or self._records) and not all(item.finished for item in records):
            self._view_selector.set_value(IMPORTS)
        self._chats, self._records = {chat.id: chat for chat in chats}, {item.id: item for item in records}
        self._update_list()
        pending_sessions = await self._context.app.consolidation.list_pending_sessions(self._context.persona.id)
        self._stop_button.setVisible(any(session.chat_id for session in pending_sessions))

    def _update_list(self) -> None:
        filter_text, clock = self._filter.text().casefold().strip(), self._context.app.clock
        if self._view_selector.value == CHATS:
            rows = [(chat.id, chat.title, partial(_describe_chat, chat, clock)) for chat in self._chats.values()]
        else:
            rows = [(item.id, item.name, partial(_describe_import, item, clock)) for item in self._records.values()]
        entries = [ImportListEntry(*row) for row in rows]
        matches = [entry for entry in entries if filter_text in entry.title.casefold()]
        self._list_view.set_entries(matches)
        self._list_view.setVisible(bool(matches))
        self._empty_state.setVisible(not matches)
        self._empty_state.title.setText(tr("Nothing has that name") if entries else tr("Nothing imported yet"))
        hint = "" if entries else tr("Drop an export from another app on the window to bring it in.")
        self._empty_state.text.setText(hint)
        self._update_buttons()

    def _update_buttons(self) -> None:
        is_chat_view = self._view_selector.value == CHATS
        entry_id = 0 if self._busy else self._list_view.current_id or 0
        chat, record = (self._chats.get(entry_id), None) if is_chat_view else (None, self._records.get(entry_id))
        for button, is_visible, is_enabled in (
            (self._open_button, is_chat_view, chat),
            (self._continue_button, is_chat_view, chat and not chat.continued),
            (self._resume_button, not is_chat_view, record and record.resumable),
            (self._consolidate_button, True, chat.held_session_count if chat else record and record.message_count),
            (self._remove_button, True, chat or record),
        ):
            button.setVisible(is_visible)
            button.setEnabled(bool(is_enabled))

    async def _open_chat(self, chat_id: int) -> None:
        self._context.show_message(self._chats[chat_id].last_message_id)
        self.reject()

    async def _continue_chat(self, chat_id: int) -> None:
        chat, name = self._chats[chat_id], self._context.persona.name
        text = tr("“{title}” goes at the end of your chat with {name}, so that you can go on where it left off.")
        text = text.format(title=chat.title, name=name)
        if await confirm_action(self, tr("Continue this chat?"), text, tr("Continue"), danger=False):
            await self._run_with_progress(self._imports.continue_chat(chat_id), tr("Adding it to your chat"))
            await self._open_chat(chat_id)

    async def _resume_import(self, import_id: int) -> None:
        operation = self._imports.resume_import(import_id, self._progress.report_progress)
        await self._run_with_progress(operation, tr("Importing"))

    async def _consolidate_entry(self, entry_id: int) -> None:
        persona_id, is_chat_view = self._context.persona.id, self._view_selector.value == CHATS
        chats = [self._chats[entry_id]] if is_chat_view else await self._imports.list_chats(persona_id, entry_id)
        if any(chat.held_session_count for chat in chats):
            await confirm_consolidation(self._context, self, chats)
        else:
            text = tr("There is nothing in it left for {name} to think back on.")
            self._status.set_status(text.format(name=self._context.persona.name))

    async def _stop_consolidation(self) -> None:
        await self._context.app.consolidation.dequeue_imported(self._context.persona.id)
        self._status.set_status(tr("Stopped. The memories made so far stay, and Think back goes on from here."))

    async def _remove_entry(self, entry_id: int) -> None:
        is_chat_view = self._view_selector.value == CHATS
        name = self._chats[entry_id].title if is_chat_view else self._records[entry_id].name
        remove = self._imports.remove_chat if is_chat_view else self._imports.remove_import
        text = tr(
            "All that came from “{name}” goes, with the memories that rest on it alone."
            " So does any beginning that it shares with a chat branched from it."
            " Your own files aren't touched, and you can import them again."
        )
        if await confirm_action(self, tr("Remove it?"), text.format(name=name), tr("Remove")):
            await self._run_with_progress(remove(entry_id, self._progress.report_progress), tr("Removing"))

    async def _run_with_progress(self, operation: Awaitable[ImportReport | None], label: str) -> None:
        self._busy = True
        self._status.set_status("")
        self._update_buttons()
        try:
            if report := await self._progress.track_task(operation, label):
                self._status.set_status("\n".join([report.summary, *report.problems[:MAX_PROBLEMS]]))
        except CompanionError as error:
            self._status.set_status(str(error))
        finally:
            self._busy = False
            if isValid(self):
                self._reloader.force_reload()


def _describe_chat(chat: ImportedChat, clock: Clock) -> str:
    period = format_date_range(chat.first_time, chat.last_time, clock)
    details = [chat.service, format_message_count(chat.message_count), period]
    return " · ".join([*details, tr("In your chat")] if chat.continued else details)


def _describe_import(record: ImportRecord, clock: Clock) -> str:
    details = [format_date(record.started_at, clock)]
    if record.message_count:
        details.append(format_message_count(record.message_count))
    return " · ".join(details if record.finished else [tr("Not finished"), *details])
