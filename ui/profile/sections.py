"""The profile's nine sections, and the dialog that adds a line to one."""

from functools import partial

from PySide6.QtWidgets import QLineEdit

from companion.core.events import ChangeTopic
from companion.core.i18n import tr
from companion.core.text import truncate_text
from companion.core.types.memories import Memory, ProfileSection
from companion.core.types.profile import SECTION_TITLES, SectionPage
from ui.context import UiContext
from ui.memory.widgets import set_accessible_name
from ui.profile.lines import LineColumn, LineData, LineGroup
from ui.widgets.buttons import Button, IconButton
from ui.widgets.dialogs import run_dialog
from ui.widgets.formatting import format_day, format_number
from ui.widgets.layout import make_row
from ui.widgets.reloader import DataReloader
from ui.widgets.submit_dialog import SubmitDialog
from ui.widgets.text import ElidedLabel

COLLAPSED_LINES = 5
LINES_PER_EXPANSION = 25
EXAMPLES = {
    ProfileSection.IDENTITY: tr("I'm 34, and I grew up in Cork"),
    ProfileSection.HOME: tr("I live in Porto"),
    ProfileSection.WORK: tr("I work as a nurse"),
    ProfileSection.PEOPLE: tr("My sister is called Ana"),
    ProfileSection.HEALTH: tr("I'm allergic to peanuts"),
    ProfileSection.LIKES: tr("I love hiking"),
    ProfileSection.GOALS: tr("I'm saving for a house"),
    ProfileSection.CURRENT: tr("I'm looking for a new flat"),
    ProfileSection.INSTRUCTIONS: tr("Always give me metric units"),
}


class _SectionGroup(LineGroup):
    def __init__(self, column: "SectionsColumn", section: ProfileSection) -> None:
        title = SECTION_TITLES[section]
        self._hint = ElidedLabel(look="dim")
        add_button = IconButton("plus", tr("Add to {section}").format(section=title), partial(column.add_line, section))
        super().__init__(column, title, self._hint, add_button)
        self.more_button = Button("", partial(column.expand_section, section), "link")
        self.more_button.hide()
        self.body.addLayout(make_row(self.more_button, None, margins=(8, 0, 0, 0)))

    def show_page(self, lines: list[LineData], remaining_count: int) -> None:
        self.set_lines(lines)
        self._hint.setText("" if lines else tr("Nothing yet"))
        self.more_button.setText(tr("Show more ({count})").format(count=format_number(remaining_count)))
        self.more_button.setVisible(remaining_count > 0)


class SectionsColumn(LineColumn):
    def __init__(self, context: UiContext) -> None:
        super().__init__(tr("About you"))
        self._context = context
        self._limits = dict.fromkeys(ProfileSection, COLLAPSED_LINES)
        self._groups = {section: _SectionGroup(self, section) for section in ProfileSection}
        for group in self._groups.values():
            self.content.addWidget(group)
        self.reloader = DataReloader(context, self, self._load_sections, ChangeTopic.MEMORY)

    def clear_lines(self) -> None:
        self._limits = dict.fromkeys(ProfileSection, COLLAPSED_LINES)
        for group in self._groups.values():
            group.show_page([], 0)
        self.reloader.force_reload()

    def expand_section(self, section: ProfileSection) -> None:
        self._limits[section] += LINES_PER_EXPANSION
        self.reloader.invalidate()

    def add_line(self, section: ProfileSection) -> None:
        self._context.run(self._ask_for_line(section), self)

    async def _load_sections(self) -> None:
        for page in await self._context.app.profile.load_sections(self._context.persona.id, dict(self._limits)):
            lines = [self._build_line(memory, page) for memory in page.memories]
            self._groups[page.section].show_page(lines, page.remaining_count)
        self.update_tab_order(self._groups, *(group.more_button for group in self._groups.values()))

    def _build_line(self, memory: Memory, page: SectionPage) -> LineData:
        later_text = truncate_text(page.possible_changes.get(memory.id, ""), 120)
        remark = later_text and tr("May have changed: “{text}”").format(text=later_text)
        return LineData(memory, format_day(memory.said_at, self._context.app.clock), remark)

    async def _ask_for_line(self, section: ProfileSection) -> None:
        context = self._context
        field = set_accessible_name(QLineEdit(placeholderText=EXAMPLES[section]), tr("What to remember"))

        async def save_line() -> None:
            await context.app.memories.create_memory(context.persona.id, field.text(), section=section)

        title = SECTION_TITLES[section]
        if await run_dialog(SubmitDialog(context, context.window, title, field, action=tr("Add"), submit=save_line)):
            context.show_toast(tr("Added to {section}").format(section=title), undo=True)
