"""The timeline: events and changes by month, below those that fell on today's date."""

from collections import defaultdict

from PySide6.QtCore import QLocale

from companion.core.events import ChangeTopic
from companion.core.i18n import tr
from companion.core.text import truncate_text
from companion.core.types.memories import MemoryStatus
from companion.core.types.profile import TimelineEntry
from ui.context import UiContext
from ui.memory.formatting import join_details
from ui.profile.lines import LineColumn, LineData, LineGroup, sync_widgets
from ui.widgets.buttons import Button
from ui.widgets.formatting import format_short_date
from ui.widgets.layout import EmptyState, make_column
from ui.widgets.reloader import DataReloader

PAGE_SIZE = 30


class TimelineColumn(LineColumn):
    def __init__(self, context: UiContext) -> None:
        super().__init__(tr("Timeline"))
        self._context = context
        self._limit = PAGE_SIZE
        self._groups: dict[str, LineGroup] = {}
        self._rows = make_column()
        hint = tr("The events and changes that you mention gather here, by month.")
        self._placeholder = EmptyState("profile", tr("No timeline yet"), hint)
        self._more_button = Button(tr("Show earlier"), self._show_earlier)
        self.content.addLayout(self._rows)
        for widget in (self._placeholder, self._more_button):
            self.content.addWidget(widget)
            widget.hide()
        self.reloader = DataReloader(context, self, self._load_entries, ChangeTopic.MEMORY)

    def clear_lines(self) -> None:
        self._limit = PAGE_SIZE
        self._show_groups({})
        self.reloader.force_reload()

    def _show_earlier(self) -> None:
        self._limit += PAGE_SIZE
        self.reloader.invalidate()

    async def _load_entries(self) -> None:
        app, persona_id, limit = self._context.app, self._context.persona.id, self._limit
        zone = app.clock.get_timezone()
        lines: defaultdict[str, list[LineData]] = defaultdict(list)
        for entry in await app.profile.list_anniversaries(persona_id):
            lines[tr("On this day")].append(_build_line(entry, str(entry.time.astimezone(zone).year)))
        entries = await app.profile.list_timeline(persona_id, 0, limit + 1)
        for entry in entries[:limit]:
            day = entry.time.astimezone(zone).date()
            title = tr("{month} {year}").format(month=QLocale().standaloneMonthName(day.month), year=day.year)
            lines[title].append(_build_line(entry, format_short_date(day)))
        self._show_groups(lines)
        self._placeholder.setVisible(not entries)
        self._more_button.setVisible(len(entries) > limit)

    def _show_groups(self, lines: dict[str, list[LineData]]) -> None:
        sync_widgets(self._rows, self._groups, list(lines), lambda title: LineGroup(self, title))
        for title, group in self._groups.items():
            group.set_lines(lines[title])
        self.update_tab_order(self._groups, self._more_button)


def _build_line(entry: TimelineEntry, date: str) -> LineData:
    remark = join_details(
        entry.previous_text and tr("Before: “{text}”").format(text=truncate_text(entry.previous_text, 120)),
        entry.memory.status is MemoryStatus.SUPERSEDED and tr("Has changed since"),
    )
    return LineData(entry.memory, date, remark, entry.message_id)
