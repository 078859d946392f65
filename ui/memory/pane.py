"""The memory browser pane, and its dialogs that add a memory, an entity or a watched directory."""

from collections.abc import Awaitable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent, QKeySequence, QResizeEvent, QShortcut
from PySide6.QtWidgets import QCheckBox, QLineEdit, QPlainTextEdit, QWidget

from companion.core.errors import InputError
from companion.core.events import ChangeTopic
from companion.core.i18n import tr, trn
from companion.core.types.browsing import ErasureCompleted
from companion.core.types.entities import Entity
from companion.core.types.memories import PAGE_KINDS, Memory, MemoryKind, MemoryStatus
from companion.core.types.workspace import SyncReport
from ui.context import UiContext
from ui.importing.dialog import open_import_dialog
from ui.memory import categories
from ui.memory.card_delegate import CardEntry
from ui.memory.card_list import CardList
from ui.memory.categories import ALL, CATEGORIES, DOCUMENTS, ENTITIES, STATUS_NOTES, BrowserCategory
from ui.memory.delete_dialogs import confirm_erase
from ui.memory.filter_bar import STATUS_LABELS, MemoryFilterBar
from ui.memory.formatting import ENTITY_KIND_LABELS, KIND_LABELS, TRACK_LABELS
from ui.memory.side_panel import BROWSER_TOPICS, MemorySidePanel
from ui.memory.widgets import set_accessible_name
from ui.theme.icons import get_icon
from ui.widgets.buttons import Button, Chip, ChipGroup, IconButton
from ui.widgets.combo_box import ValueComboBox
from ui.widgets.dialogs import StandardDialog, pick_directory, run_dialog, show_text
from ui.widgets.flow_layout import FlowLayout
from ui.widgets.formatting import format_number
from ui.widgets.layout import CardFrame, EmptyState, PaneHeader, make_column, make_row
from ui.widgets.menus import add_action, make_popup_menu
from ui.widgets.progress import ProgressWidget
from ui.widgets.reloader import DataReloader
from ui.widgets.submit_dialog import SubmitDialog
from ui.widgets.text import Label

WIDE_LAYOUT_WIDTH = 1000
"""Below this width, an empty side panel is hidden and a combo box replaces the category chips."""


class MemoryPane(QWidget):
    def __init__(self, context: UiContext) -> None:
        super().__init__()
        self._context = context
        self._persona_id = context.persona.id
        self._import_button = Button(tr("Import"), lambda: open_import_dialog(context))
        self._trash_button = Button(tr("Trash"), lambda: self._reset_view(status=MemoryStatus.RETRACTED))
        self._back_button = Button(tr("Back"), self._reset_view, icon_name="left")
        self._new_button = Button(tr("New"), lambda: context.run(self._add_item()), "primary", icon_name="plus")
        self._more_button = IconButton("more", tr("More"), self._show_more_menu)
        buttons = self._back_button, self._import_button, self._trash_button, self._new_button, self._more_button
        self._header = PaneHeader(tr("Memory"), "", *buttons, wrap=True)
        self.search = QLineEdit(placeholderText=tr("Search by words or meaning"), clearButtonEnabled=True)
        self.search.setAccessibleName(tr("Search memories"))
        self.search.addAction(get_icon("search", "dim"), QLineEdit.ActionPosition.LeadingPosition)
        titles = {category: category.title for category in CATEGORIES}
        self._chips = ChipGroup(titles, tr("Show"))
        self._dropdown = ValueComboBox(tr("Show"), titles, self._select_category)
        for chips in self._chips.findChildren(FlowLayout):
            chips.setSpacing(4)
        tracks = {None: tr("Every kind of file and page")} | TRACK_LABELS
        self._track = ValueComboBox(tr("Filter by track"), tracks, self._rerun_query)
        self._filters = MemoryFilterBar(context)
        self._filter_toggle = Chip(tr("Filter"), self._update_layout)
        self._pending_label = Label()
        review = Button(tr("Review"), lambda: self._reset_view(status=MemoryStatus.PENDING), "link")
        review_row = make_row(self._pending_label, None, review)
        self._review_banner = CardFrame(review_row, look="notice", margins=(14, 8, 14, 8))

        self._pending_count = 0
        self._progress = ProgressWidget()
        self._placeholder = EmptyState("memory", "")
        self.cards = CardList(context, tr("Memories"), self._fetch_page, self._placeholder, *BROWSER_TOPICS)
        self.side = MemorySidePanel(context)
        search_row = make_row(self.search, self._dropdown, self._filter_toggle)
        search_row.setStretch(0, 1)
        parts = self._header, search_row, self._chips, self._track, self._filters, self._review_banner, self._progress
        main = make_column(make_column(*parts, spacing=12), self.cards, spacing=4, margins=(28, 20, 20, 0))
        main.setStretch(1, 1)
        self.setLayout(make_row(main, self.side, spacing=0))
        self.setFocusProxy(self.search)
        self._connect_signals()
        self._update_layout()

    def show_memory(self, memory_id: int) -> None:
        self._context.run(self._reveal_memory(memory_id), self)

    def show_entity(self, entity_id: int) -> None:
        self._context.run(self._reveal_entity(entity_id), self)

    def focus_search(self) -> None:
        self.search.setFocus()
        self.search.selectAll()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_layout()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape and self.search.hasFocus():
            self.search.clear()
        elif event.key() == Qt.Key.Key_Escape:
            self._close_side_panel()
        elif event.key() in (Qt.Key.Key_Down, Qt.Key.Key_Return) and self.search.hasFocus():
            self.cards.setFocus()
            self.cards.setCurrentRow(0)
        else:
            super().keyPressEvent(event)

    def _connect_signals(self) -> None:
        context, side = self._context, self.side
        self.search.textChanged.connect(self._rerun_query)
        self._filters.changed.connect(self._rerun_query)
        self._chips.chosen.connect(self._select_category)
        self.cards.selection_changed.connect(self._show_selection)
        self.cards.activated.connect(side.focus_editor)
        side.closed.connect(self._close_side_panel)
        side.entity_requested.connect(self.show_entity)
        side.memories_requested.connect(lambda entity: self._reset_view(entity=entity))
        sync_directory = partial(context.app.workspace.sync_directory, on_progress=self._progress.report_progress)
        side.sync_requested.connect(lambda directory_id: context.run(self._track_sync(sync_directory(directory_id))))
        context.persona_changed.connect(self._on_persona_changed)
        context.subscribe(ErasureCompleted, lambda _: self.search.clear(), self)
        DataReloader(context, self, self._load_counts, ChangeTopic.MEMORY)

    def _update_layout(self) -> None:
        is_wide, category, status = self.width() >= WIDE_LAYOUT_WIDTH, self._chips.value, self._filters.status
        lists_memories, filter_count = category not in (ENTITIES, DOCUMENTS), self._filters.active_count
        self.side.setFixedWidth(min(max(round(self.width() * 0.29), 312), 480))
        self.side.setVisible(is_wide or bool(self.side.values))
        self._chips.setVisible(is_wide)
        self._dropdown.setVisible(not is_wide)
        self._import_button.setVisible(is_wide and status is MemoryStatus.LIVE)
        self._track.setVisible(category is DOCUMENTS)
        self._filter_toggle.setVisible(lists_memories)
        self._filter_toggle.setText(tr("Filter · {count}").format(count=filter_count) if filter_count else tr("Filter"))
        self._filters.setVisible(lists_memories and self._filter_toggle.isChecked())
        self._back_button.setVisible(status is not MemoryStatus.LIVE)
        self._trash_button.setVisible(status is MemoryStatus.LIVE)
        self._new_button.setVisible(status is MemoryStatus.LIVE)
        self._new_button.setText(tr("Folder") if category is DOCUMENTS else tr("New"))
        self._header.title.setText(tr("Memory") if status is MemoryStatus.LIVE else STATUS_LABELS[status])
        self._header.set_subtitle(STATUS_NOTES.get(status, ""))
        self._review_banner.setVisible(bool(self._pending_count) and lists_memories and status is MemoryStatus.LIVE)

    def _rerun_query(self, *_: object) -> None:
        self._update_layout()
        self.cards.reload_from_top()

    def _select_category(self, category: BrowserCategory) -> None:
        self._chips.set_value(category)
        self._dropdown.set_value(category)
        if category in (ENTITIES, DOCUMENTS):
            self._filters.set_filters(status=MemoryStatus.LIVE)
        self._close_side_panel()
        self._rerun_query()

    def _reset_view(
        self, category: BrowserCategory = ALL, status: MemoryStatus = MemoryStatus.LIVE, entity: Entity | None = None
    ) -> None:
        self.search.clear()
        self._filters.reset_filters(status, entity)
        self._filter_toggle.setChecked(entity is not None)
        self._select_category(category)

    def _on_persona_changed(self) -> None:
        if self._persona_id != self._context.persona.id:
            self._persona_id = self._context.persona.id
            self._reset_view()

    def _show_selection(self, values: Sequence[Any]) -> None:
        self.side.show_selection(values)
        self._update_layout()

    def _close_side_panel(self) -> None:
        if self.side.isAncestorOf(self.focusWidget()):
            self.cards.setFocus()
        self.cards.select_keys()
        self._show_selection([])

    async def _reveal_memory(self, memory_id: int) -> None:
        if not (detail := await self._context.app.memories.get_detail(memory_id)):
            raise InputError(tr("That memory is no longer there."))
        memory = detail.memory
        if memory not in (entry.value for entry in self.cards.entries):
            self._reset_view(self._chips.value if memory.kind in self._chips.value.kinds else ALL, memory.status)
        self._select_item(memory)

    async def _reveal_entity(self, entity_id: int | None) -> None:
        for entity in await self._context.app.entities.list_entities(self._context.persona.id):
            if entity.id == entity_id:
                self._reset_view(ENTITIES)
                self._select_item(entity)

    def _select_item(self, value: Memory | Entity) -> None:
        self.cards.select_keys((type(value), value.id))
        self._show_selection([value])

    async def _fetch_page(self, offset: int, limit: int) -> list[CardEntry]:
        context, category, text = self._context, self._chips.value, self.search.text().strip()
        if category is ENTITIES:
            entries = await categories.fetch_entities(context, text, offset, limit)
        elif category is DOCUMENTS:
            entries = await categories.fetch_documents(context, text, self._track.value, offset, limit)
        else:
            criteria = self._filters.build_filter(text, frozenset(category.kinds))
            entries = await categories.fetch_memories(context, criteria, offset, limit)
        is_filtered = bool(text) or (self._filters.active_count and self._filter_toggle.isVisible())
        status = self._filters.status
        hint = category.hint.format(name=context.persona.name) if status is MemoryStatus.LIVE else ""
        title = tr("Nothing matches") if is_filtered else tr("Nothing here yet") if hint else tr("Nothing here")
        self._placeholder.title.setText(title)
        self._placeholder.text.setText(tr("Try other words, or fewer filters.") if is_filtered else hint)
        return entries

    async def _load_counts(self) -> None:
        counts = await self._context.app.memories.get_counts(self._context.persona.id)
        self._chips.chips[ALL].setText(tr("All {count}").format(count=format_number(counts[MemoryStatus.LIVE])))
        self._pending_count = counts[MemoryStatus.PENDING]
        line = trn("{count} memory waits for your yes", "{count} memories wait for your yes", self._pending_count)
        self._pending_label.setText(line.format(count=format_number(self._pending_count)))
        self._update_layout()

    def _show_more_menu(self) -> None:
        context, menu = self._context, make_popup_menu(self)
        enabled = context.app.settings.current.memory.ask_first
        add_action(menu, tr("Import…"), lambda: open_import_dialog(context))
        add_action(menu, tr("Watch a folder…"), lambda: context.run(self._watch_directory()))
        menu.addSeparator()
        toggle = add_action(menu, tr("Ask before remembering"), lambda: context.run(self._set_ask_first(not enabled)))
        toggle.setCheckable(True)
        toggle.setChecked(enabled)
        menu.addSeparator()
        add_action(menu, tr("Erase a name or phrase everywhere…"), lambda: context.run(confirm_erase(context)))
        menu.popup(self._more_button.mapToGlobal(self._more_button.rect().bottomLeft()))

    async def _set_ask_first(self, enabled: bool) -> None:
        self._context.app.settings.update_section("memory", ask_first=enabled)
        message = tr("New memories will wait for your yes") if enabled else tr("New memories are used at once")
        self._context.show_toast(message)

    async def _add_item(self) -> None:
        if (category := self._chips.value) is ENTITIES:
            await self._reveal_entity(await add_entity(self._context))
        elif category is DOCUMENTS:
            await self._watch_directory()
        else:
            await add_memory(self._context, category.kinds[0] if category.kinds else MemoryKind.FACT)

    async def _watch_directory(self) -> None:
        if selection := await choose_directory(self._context):
            self._reset_view(DOCUMENTS)
            workspace = self._context.app.workspace
            await self._track_sync(workspace.add_directory(*selection, on_progress=self._progress.report_progress))

    async def _track_sync(self, operation: Awaitable[SyncReport]) -> None:
        report = await self._progress.track_task(operation, tr("Reading the folder"))
        self.cards.refresh()
        self._context.show_toast(report.summary)
        if left_out := report.skipped + report.problems:
            await show_text(self, tr("What was left out"), "\n\n".join(left_out))


async def add_memory(context: UiContext, default_kind: MemoryKind) -> None:
    """Ask for a new memory's kind and text, then open it in the side panel for its other fields."""
    title = set_accessible_name(QLineEdit(placeholderText=tr("Page name")), tr("Page name"))
    text = set_accessible_name(QPlainTextEdit(tabChangesFocus=True), tr("What to remember"))
    text.setPlaceholderText(tr("What should {name} remember?").format(name=context.persona.name))
    kind = ValueComboBox(tr("Kind"), KIND_LABELS, lambda value: title.setVisible(value in PAGE_KINDS))
    kind.set_value(default_kind)

    async def save_memory() -> None:
        name = title.text().strip() if kind.value in PAGE_KINDS else ""
        if kind.value in PAGE_KINDS and not name:
            raise InputError(tr("A page needs a name."))
        content = text.toPlainText()
        memory = await context.app.memories.create_memory(context.persona.id, content, kind=kind.value, title=name)
        context.show_memory(memory.id)

    fields = kind, title, text
    dialog = SubmitDialog(context, context.window, tr("New memory"), *fields, action=tr("Save"), submit=save_memory)
    QShortcut(QKeySequence("Ctrl+Return"), dialog).activated.connect(dialog.accept)
    title.setVisible(default_kind in PAGE_KINDS)
    (title if default_kind in PAGE_KINDS else text).setFocus()
    await run_dialog(dialog)


async def add_entity(context: UiContext) -> int | None:
    name, kind = set_accessible_name(QLineEdit(), tr("Name")), ValueComboBox(tr("Kind"), ENTITY_KIND_LABELS)
    added_ids = []

    async def save_entity() -> None:
        added_ids.append(await context.app.entities.create_entity(context.persona.id, name.text(), kind.value))

    dialog = SubmitDialog(context, context.window, tr("New name"), name, kind, action=tr("Save"), submit=save_entity)
    name.setFocus()
    return added_ids[0] if await run_dialog(dialog) else None


async def choose_directory(context: UiContext) -> tuple[int | None, Path] | None:
    """Return (persona id, or None if shared, and the directory to watch), or None if cancelled."""
    if not (path := await pick_directory(context.window, tr("Choose a folder to watch"))):
        return None
    intro = Label(tr("Companion reads its files and follows their changes. It never writes to them."), wrap=True)
    share_checkbox = QCheckBox(tr("Share with every persona"))
    title = tr("Watch {name}?").format(name=path.name)
    if not await run_dialog(StandardDialog(context.window, title, intro, share_checkbox, action=tr("Watch"))):
        return None
    return None if share_checkbox.isChecked() else context.persona.id, path
