"""Side panel sections for a memory's evidence, version history, entities and dependants."""

import asyncio
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from companion.core.events import ChangeTopic
from companion.core.i18n import tr
from companion.core.text import truncate_text
from companion.core.types.browsing import Citation, MemoryDependants, MemoryDetail, MemoryVersion
from companion.core.types.memories import PAGE_KINDS, Memory, MemoryOrigin, MemoryStatus
from companion.core.types.messages import Role
from ui.context import UiContext
from ui.memory.actions import run_with_undo
from ui.memory.delete_dialogs import describe_other_dependants
from ui.memory.viewers import show_document, show_page
from ui.memory.widgets import ElidedLinkButton, build_flow, build_list_section, build_section, make_link_factories
from ui.widgets.avatar import ColourDot
from ui.widgets.buttons import Button
from ui.widgets.formatting import format_date
from ui.widgets.layout import CardFrame, clear_layout, make_column, make_row
from ui.widgets.reloader import DataReloader
from ui.widgets.text import Label

MAX_QUOTE_LENGTH = 400
DEBOUNCE_SECONDS = 0.1


def build_provenance(context: UiContext, detail: MemoryDetail, show_entity: Callable[[int], object]) -> list[QWidget]:
    memory, source_title = detail.memory, tr("Where it came from")
    parts = []
    for caption, other in ((tr("Would replace"), detail.would_replace), (tr("Replaced by"), detail.replaced_by)):
        parts += build_list_section(caption, make_link_factories(context, [other] if other else []))
    if memory.kind in PAGE_KINDS:
        read_button = Button(tr("Read with each line's sources"), lambda: context.run(show_page(context, memory)))
        parts.append(build_section(source_title, read_button))
    elif detail.evidence:
        citations = [partial(_build_citation_card, context, item) for item in detail.evidence]
        parts += build_list_section(source_title, citations)
    elif memory.origin is MemoryOrigin.USER:
        parts.append(build_section(source_title, Label(tr("You wrote this yourself."), "dim")))
    if len(detail.history) > 1:
        versions = [partial(_build_version_row, context, memory, item) for item in detail.history]
        parts += build_list_section(tr("History"), versions)
    if detail.entities:
        chips = (Button(truncate_text(item.name, 30), partial(show_entity, item.id)) for item in detail.entities)
        parts.append(build_section(tr("Connected"), build_flow(*chips)))
    return [*parts, DependantsSection(context, memory.id)]


class DependantsSection(QWidget):
    """Loads separately from the rest of the panel, because finding dependants searches the whole history."""

    def __init__(self, context: UiContext, memory_id: int) -> None:
        super().__init__()
        self._context, self._memory_id = context, memory_id
        self._dependants = MemoryDependants()
        self._column = make_column()
        self.setLayout(self._column)
        DataReloader(context, self, self._load_dependants, ChangeTopic.MEMORY, ChangeTopic.ENTITY)

    async def _load_dependants(self) -> None:
        # The search can't be cancelled, so debounce it while the user steps through the list.
        await asyncio.sleep(DEBOUNCE_SECONDS)
        dependants = await self._context.app.memories.find_dependants([self._memory_id])
        if dependants != self._dependants:
            self._dependants = dependants
            others = [partial(Label, line, "dim", wrap=True) for line in describe_other_dependants(dependants)]
            clear_layout(self._column)
            for part in build_list_section(
                tr("What depends on it"), [*make_link_factories(self._context, dependants.memories), *others]
            ):
                self._column.addWidget(part)


def _build_citation_card(context: UiContext, citation: Citation) -> QWidget:
    author = citation.speaker or (tr("You") if citation.role is Role.USER else context.persona.name)
    quote = citation.quote
    on_click: Callable[[], object]
    if citation.message_id:
        line, on_click = tr("{who}, {date} · open in chat"), partial(context.show_message, citation.message_id)
    elif source_id := citation.source_id:
        line, on_click = tr("{who} · open"), lambda: context.run(show_document(context, source_id, author, quote))
    else:
        line, on_click = tr("A memory of {date} · open"), partial(context.show_memory, citation.basis_id or 0)
    label = Label(tr("“{text}”").format(text=truncate_text(quote, MAX_QUOTE_LENGTH)), wrap=True, selectable=True)
    line = line.format(who=truncate_text(author, 24), date=format_date(citation.time, context.app.clock))
    return CardFrame(label, ElidedLinkButton(line, on_click), spacing=4, margins=(14, 12, 14, 10))


def _build_version_row(context: UiContext, memory: Memory, version: MemoryVersion) -> QWidget:
    memories, clock = context.app.memories, context.app.clock
    span = tr("{since} to {until}") if version.until else tr("since {since}")
    since, until = format_date(version.since, clock), format_date(version.until or version.since, clock)
    span = span.format(since=since, until=until)
    dates = make_row(Label(span, "small"), None)

    async def restore_version() -> None:
        if version.memory_id == memory.id:
            await memories.edit_memory(memory.id, text=version.text)
        else:
            await memories.reinstate_memory(version.memory_id)
            context.show_memory(version.memory_id)

    if version.until and memory.status is MemoryStatus.LIVE:
        button = Button(tr("Bring back"), lambda: run_with_undo(context, restore_version(), tr("Brought back")), "link")
        dates.addWidget(button)
    text = Label(truncate_text(version.text, MAX_QUOTE_LENGTH), "dim" if version.until else "body", wrap=True)
    dot = make_column(6, ColourDot("edge" if version.until else "accent"), spacing=0)
    dot.setAlignment(Qt.AlignmentFlag.AlignTop)
    container = QWidget()
    container.setLayout(make_row(dot, make_column(text, dates, spacing=0), spacing=10))
    return container
