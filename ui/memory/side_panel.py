"""The memory browser's side panel, which shows the selected items."""

import asyncio
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtGui import QTextCursor
from PySide6.QtWidgets import QWidget

from companion.core.events import ChangeTopic
from companion.core.i18n import tr, trn
from companion.core.text import truncate_text
from companion.core.types.browsing import ErasureCompleted
from companion.core.types.entities import Entity
from companion.core.types.memories import Memory, MemoryStatus
from companion.core.types.workspace import SegmentMatch, SourceDocument, WorkspaceDirectory
from ui.context import UiContext
from ui.memory import entity_editor
from ui.memory.actions import SelectionActions
from ui.memory.categories import PassageResult
from ui.memory.filter_bar import STATUS_LABELS
from ui.memory.formatting import ENTITY_KIND_LABELS, KIND_LABELS, join_details
from ui.memory.memory_editor import MemoryEditor
from ui.memory.provenance import build_provenance
from ui.memory.viewers import show_document
from ui.memory.widgets import COLLAPSED_COUNT, build_flow, build_list_section, make_link_factories
from ui.widgets.buttons import Button, IconButton
from ui.widgets.formatting import format_number
from ui.widgets.layout import CardFrame, EmptyState, clear_layout, make_column, make_row, make_scroll_area
from ui.widgets.reloader import DataReloader
from ui.widgets.text import ElidedLabel, Label

BROWSER_TOPICS = (ChangeTopic.MEMORY, ChangeTopic.ENTITY, ChangeTopic.SOURCE)
SectionFactory = Callable[[], Sequence[QWidget]]
ItemEditor = MemoryEditor | entity_editor.EntityEditor


class MemorySidePanel(CardFrame):
    closed = Signal()
    entity_requested = Signal(int)
    memories_requested = Signal(object)
    sync_requested = Signal(int)

    def __init__(self, context: UiContext) -> None:
        super().__init__(look="side", margins=(0, 20, 0, 16))
        self.values: Sequence[Any] = ()
        self._context = context
        self._actions = SelectionActions(context, self)
        self._state: object = None
        self._heading = ElidedLabel(look="heading")
        self._close_button = IconButton("close", tr("Close the panel"), self.closed.emit)
        self._editor: ItemEditor | None = None
        self._above, self._editors, self._below = make_column(), make_column(), make_column(spacing=20)
        self._footer = make_column(margins=(20, 0, 20, 0))
        parts = self._above, self._editors, self._below, None
        self._scroll = make_scroll_area(make_column(*parts, spacing=20, margins=(20, 0, 20, 8)))
        hint = tr("Choose anything in the list to see where it came from, and to correct it.")
        self._placeholder = EmptyState("memory", tr("Nothing selected"), hint)
        top = make_row(self._heading, self._close_button, margins=(20, 0, 12, 0))
        top.setStretch(0, 1)
        self.body.addLayout(make_column(top, self._scroll, self._placeholder, self._footer))
        self._reloader = DataReloader(context, self, self._load_selection, *BROWSER_TOPICS)
        context.subscribe(ErasureCompleted, self._on_erased, self)
        self._render_view()

    @cached_property
    def editor(self) -> MemoryEditor:
        """The memory editor. Both editors are created lazily, so that the pane opens faster."""
        return MemoryEditor(self._context)

    @cached_property
    def _entity_editor(self) -> entity_editor.EntityEditor:
        return entity_editor.EntityEditor(self._context)

    def focus_editor(self) -> None:
        if self._editor:
            self._editor.text.setFocus()
            self._editor.text.moveCursor(QTextCursor.MoveOperation.End)

    def show_selection(self, values: Sequence[Any]) -> None:
        if _get_identities(values) != _get_identities(self.values):
            self._scroll.verticalScrollBar().setValue(0)
        self.values = values
        if not values:
            self._render_view()
        self._reloader.force_reload()

    def _on_erased(self, _: ErasureCompleted) -> None:
        self.closed.emit()

    async def _load_selection(self) -> None:
        # A button press moves focus and triggers a save. Rebuilding before the release would lose the click.
        while any(button.isDown() for button in self.findChildren(Button)):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        match self.values:
            case [Memory() as memory]:
                await self._load_memory(memory.id)
            case [Entity() as entity]:
                await self._load_entity(entity.id)
            case [SourceDocument() as document]:
                await self._load_document(document)
            case [PassageResult(segment, owner) as passage]:
                self._render_view(owner, passage, partial(self._build_passage_view, segment, owner))
            case [WorkspaceDirectory() as directory]:
                build_view = partial(self._build_directory_view, directory)
                self._render_view(directory.path.name, directory, build_view, [directory])
            case [_, *_] as items:
                count = len(items)
                heading = trn("{count} selected", "{count} selected", count).format(count=format_number(count))
                self._render_view(heading, items, lambda: [self._build_buttons(items, with_placement=True)])

    async def _load_memory(self, memory_id: int) -> None:
        if not (detail := await self._context.app.memories.get_detail(memory_id)):
            self.closed.emit()
            return
        memory = detail.memory
        status_label = memory.status is not MemoryStatus.LIVE and STATUS_LABELS[memory.status]
        if memory.status is MemoryStatus.SUPERSEDED and memory.superseded_by is None:
            status_label = tr("Set aside")
        parts = partial(build_provenance, self._context, detail, self.entity_requested.emit)
        self._render_view(join_details(KIND_LABELS[memory.kind], status_label), detail, parts, [memory])

    async def _load_entity(self, entity_id: int) -> None:
        context = self._context
        entities = {item.id: item for item in await context.app.entities.list_entities(context.persona.id)}
        if not (entity := entities.get(entity_id)):
            self.closed.emit()
            return
        memories = await context.app.entities.list_memories(entity_id, COLLAPSED_COUNT)
        show_all = partial(self.memories_requested.emit, entity)
        parts = partial(entity_editor.build_entity_sections, context, self._actions, entity, memories, show_all)
        self._render_view(ENTITY_KIND_LABELS[entity.kind], (entity, memories), parts, [entity])
        if (other := entities.get(entity.maybe_same_as or 0)) and not self._above.count():
            self._above.addWidget(entity_editor.build_merge_prompt(context, self._actions, entity, other))

    async def _load_document(self, document: SourceDocument) -> None:
        context = self._context
        pages = await context.app.workspace.list_source_pages(document.id)
        text = await context.app.workspace.get_source_text(document.id)
        pending_note = document.waiting and tr("It can be searched already. Its pages and memories wait for the model.")

        def build_sections() -> list[QWidget]:
            skip_note = document.skip_reason.description if document.skip_reason else ""
            note_texts = filter(None, (skip_note, document.problem, pending_note or "", document.waiting_because))
            notes = [Label(note, "accent", wrap=True) for note in note_texts]
            read_button = Button(
                tr("Read it all"), lambda: context.run(show_document(context, document.id, document.name)), "link"
            )
            excerpt = [CardFrame(Label(truncate_text(text[:2000], 400), wrap=True), read_button)] if text else []
            page_links = build_list_section(tr("Pages made from it"), make_link_factories(context, pages))
            return [*notes, *excerpt, *page_links]

        self._render_view(document.name, (document, pages), build_sections, [document])

    def _build_passage_view(self, passage: SegmentMatch, owner: str) -> list[QWidget]:
        context = self._context

        def open_source() -> None:
            if passage.source_id:
                context.run(show_document(context, passage.source_id, owner, passage.text))
            elif passage.memory_id:
                context.show_memory(passage.memory_id)

        label = Label(passage.text, wrap=True, selectable=True)
        return [CardFrame(label, Button(tr("See it in place"), open_source, "link"))]

    def _build_directory_view(self, directory: WorkspaceDirectory) -> list[QWidget]:
        help_text = tr(
            "Files in its “chat” folder become topic pages, and those in “agent” become skills. "
            "The rest stay documents. Companion never writes to it."
        )
        problems = [Label(directory.problem, "error", wrap=True)] if directory.problem else []
        sync = build_flow(Button(tr("Sync now"), partial(self.sync_requested.emit, directory.id)))
        path_label = Label(str(directory.path), wrap=True, selectable=True)
        return [path_label, *problems, Label(help_text, "dim", wrap=True), sync]

    def _build_buttons(self, items: Sequence[Any], with_placement: bool) -> QWidget:
        return build_flow(*(action.create_button() for action in self._actions.list_actions(items, with_placement)))

    def _render_view(
        self, heading: str = "", state: object = None, parts: SectionFactory = list, targets: Sequence[Any] = ()
    ) -> None:
        """Rebuild `parts` only if `state` changed, so that background updates don't steal keyboard focus."""
        self._heading.setText(heading)
        self._show_editor(targets[0] if targets else None)
        self._placeholder.setVisible(state is None)
        self._scroll.setVisible(state is not None)
        self._close_button.setVisible(state is not None)
        if state != self._state:
            self._state = state
            for layout in (self._above, self._below, self._footer):
                clear_layout(layout)
            for part in parts():
                self._below.addWidget(part)
            self._footer.addWidget(self._build_buttons(targets, with_placement=False))

    def _show_editor(self, value: Any) -> None:
        previous, is_entity = self._editor, isinstance(value, Entity)
        self._editor = self.editor if isinstance(value, Memory) else self._entity_editor if is_entity else None
        if previous and previous is not self._editor:
            previous.set_item(None)
            previous.hide()
        if self._editor:
            if not self._editor.parent():
                self._editors.addWidget(self._editor)
            self._editor.set_item(value)
            self._editor.show()


def _get_identities(values: Sequence[Any]) -> list[object]:
    return [(type(item), getattr(item, "id", item)) for item in values]
