"""The About you pane: the profile, the timeline beside it, and the side panel for the selected line."""

from functools import partial

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QKeyEvent, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from companion.core.i18n import tr
from companion.core.types.browsing import ErasureCompleted
from companion.core.types.memories import Memory, MemoryStatus, ProfileSection
from companion.core.types.profile import SECTION_TITLES
from ui.context import UiContext
from ui.memory.actions import SelectionActions, move_to_section
from ui.memory.side_panel import MemorySidePanel
from ui.profile.lines import LineColumn
from ui.profile.sections import SectionsColumn
from ui.profile.timeline import TimelineColumn
from ui.widgets.buttons import ChipGroup
from ui.widgets.layout import PaneHeader, make_column, make_row
from ui.widgets.menus import add_action, make_popup_menu
from ui.widgets.text import escape_mnemonics

TWO_COLUMN_WIDTH = 1100
"""Below this width, chips switch between the profile and the timeline."""
SIDE_PANEL_WIDTH = 320


class ProfilePane(QWidget):
    def __init__(self, context: UiContext) -> None:
        super().__init__()
        self._context = context
        self._actions = SelectionActions(context, self)
        self._persona_id = context.persona.id
        self._header = PaneHeader(tr("About you"), wrap=True)
        self._chips = ChipGroup({"sections": tr("Now"), "timeline": tr("Timeline")}, tr("Show"))
        self.sections, self.timeline = SectionsColumn(context), TimelineColumn(context)
        self._columns = self.sections, self.timeline
        self._active_column: LineColumn = self.sections
        self.side = MemorySidePanel(context)
        self.side.setFixedWidth(SIDE_PANEL_WIDTH)
        columns = make_row(*self._columns)
        columns.setStretch(0, 4)
        columns.setStretch(1, 3)
        main = make_column(self._header, self._chips, columns, spacing=12, margins=(28, 20, 12, 0))
        main.setStretch(2, 1)
        self.setLayout(make_row(main, self.side, spacing=0))
        self._connect_signals()
        self._on_persona_changed()
        self._update_layout()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_layout()

    def showEvent(self, event: QShowEvent) -> None:
        # What is current, and "on this day", change with the date alone.
        for column in self._columns:
            column.reloader.invalidate()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self._close_side_panel()
        else:
            super().keyPressEvent(event)

    def _connect_signals(self) -> None:
        context = self._context
        for column in self._columns:
            column.selected.connect(partial(self._select_memory, column))
            column.edit_requested.connect(partial(self._edit_memory, column))
            column.menu_requested.connect(partial(self._show_menu, column))
            column.delete_requested.connect(lambda memory: self._actions.delete_selection([memory]))
            column.message_requested.connect(context.show_message)
        self._chips.chosen.connect(self._update_layout)
        self.side.closed.connect(self._close_side_panel)
        self.side.entity_requested.connect(context.entity_requested)
        context.persona_changed.connect(self._on_persona_changed)
        context.subscribe(ErasureCompleted, lambda _: self._clear_view(), self)

    def _update_layout(self) -> None:
        is_wide = self.width() >= TWO_COLUMN_WIDTH
        self._chips.setVisible(not is_wide)
        self.sections.setVisible(is_wide or self._chips.value == "sections")
        self.timeline.setVisible(is_wide or self._chips.value == "timeline")
        self.side.setVisible(bool(self.side.values))

    def _on_persona_changed(self) -> None:
        persona = self._context.persona
        subtitle = (
            tr("{name} is a role-play persona. What happens in the story is kept in Memory, and never shown here.")
            if persona.profile.role_play
            else tr("What {name} knows about you. Choose a line to see where it came from, or to correct it.")
        )
        self._header.set_subtitle(subtitle.format(name=persona.name))
        if self._persona_id != persona.id:
            self._persona_id = persona.id
            self._clear_view()

    def _clear_view(self) -> None:
        self._close_side_panel()
        for column in self._columns:
            column.clear_lines()

    def _select_memory(self, column: LineColumn, memory: Memory | None) -> None:
        self._active_column = column
        for item in self._columns:
            item.set_selected_id(memory.id if memory else None)
        self.side.show_selection([memory] if memory else [])
        self._update_layout()

    def _edit_memory(self, column: LineColumn, memory: Memory) -> None:
        """Open `memory` in the side panel, or focus its editor if it is open already."""
        if column.selected_id == memory.id:
            self.side.focus_editor()
        else:
            self._select_memory(column, memory)

    def _close_side_panel(self) -> None:
        if self.side.isAncestorOf(self.focusWidget()):
            self._active_column.focus_selected_line()
        self._select_memory(self._active_column, None)

    def _show_menu(self, column: LineColumn, memory: Memory, position: QPoint) -> None:
        self._select_memory(column, memory)
        menu = make_popup_menu(self)
        if memory.status is MemoryStatus.LIVE:
            move = partial(move_to_section, self._context, memory)
            add_action(menu, tr("Edit"), self.side.focus_editor)
            targets = menu.addMenu(tr("Move to"))
            for section in (section for section in ProfileSection if section is not memory.section):
                add_action(targets, escape_mnemonics(SECTION_TITLES[section]), partial(move, section))
            add_action(menu, tr("Take off this page"), partial(move, None))
            menu.addSeparator()
        for action in self._actions.list_actions([memory], with_placement=False):
            add_action(menu, action.label, action.callback)
        menu.popup(position)
