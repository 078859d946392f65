"""The memory browser's tier, entity, date, scope and status filters."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDateEdit, QGridLayout, QWidget

from companion.core.events import ChangeTopic
from companion.core.i18n import tr
from companion.core.types.browsing import MemoryFilter
from companion.core.types.entities import Entity
from companion.core.types.memories import MemoryKind, MemoryStatus
from ui.context import UiContext
from ui.memory.formatting import TIER_LABELS, get_entity_names
from ui.memory.widgets import set_accessible_name
from ui.widgets.buttons import Button
from ui.widgets.calendar import CalendarPicker
from ui.widgets.combo_box import ValueComboBox
from ui.widgets.formatting import from_qdate, to_qdate
from ui.widgets.layout import fix_tab_order, make_row
from ui.widgets.reloader import DataReloader

STATUS_LABELS = {
    MemoryStatus.LIVE: tr("Current"),
    MemoryStatus.PENDING: tr("To review"),
    MemoryStatus.SUPERSEDED: tr("Replaced"),
    MemoryStatus.RETRACTED: tr("Trash"),
}
CUSTOM_RANGE = 0
DATE_RANGES = {
    None: tr("Any time"),
    1: tr("Today"),
    7: tr("Past week"),
    30: tr("Past month"),
    365: tr("Past year"),
    CUSTOM_RANGE: tr("Between…"),
}
ANY_ENTITY = {None: tr("Anyone")}
FILTERS: dict[str, tuple[str, Mapping[Any, str]]] = {
    "tier": (tr("Filter by tier"), {None: tr("Any tier"), **TIER_LABELS}),
    "entity": (tr("Filter by person"), ANY_ENTITY),
    "date": (tr("Filter by date"), DATE_RANGES),
    "scope": (tr("Filter by scope"), {None: tr("Any scope"), False: tr("Not shared"), True: tr("Shared")}),
    "status": (tr("Filter by status"), STATUS_LABELS),
}


class MemoryFilterBar(QWidget):
    """Creates its combo boxes on first show, because they are slow to create and rarely used."""

    changed = Signal()

    def __init__(self, context: UiContext) -> None:
        super().__init__()
        self._context = context
        self._values: dict[str, Any] = {"status": MemoryStatus.LIVE}
        self._dropdowns: dict[str, ValueComboBox] = {}
        self._date_edits: tuple[QDateEdit, ...] = ()
        self.hide()
        DataReloader(context, self, self._load_entities, ChangeTopic.ENTITY)

    @property
    def status(self) -> MemoryStatus:
        return MemoryStatus(self._values["status"])

    @property
    def active_count(self) -> int:
        """The number of active filters, excluding the status."""
        return sum(value is not None for value in self._values.values()) - 1

    def build_filter(self, text: str, kinds: frozenset[MemoryKind]) -> MemoryFilter:
        clock, get_value, since, until = self._context.app.clock, self._values.get, None, None
        if (days := get_value("date")) is not None:
            today = to_qdate(clock.now(), clock)
            custom_range = sorted(edit.date() for edit in self._date_edits)
            first, last = custom_range if days == CUSTOM_RANGE else (today.addDays(1 - days), today)
            since, until = from_qdate(first, clock), from_qdate(last.addDays(1), clock)
        return MemoryFilter(
            text=text,
            kinds=kinds,
            tiers=frozenset(filter(None, [get_value("tier")])),
            status=self.status,
            entity_id=get_value("entity"),
            since=since,
            until=until,
            shared=get_value("scope"),
        )

    def reset_filters(self, status: MemoryStatus = MemoryStatus.LIVE, entity: Entity | None = None) -> None:
        self._values = {}
        self.set_filters(status=status, entity=entity and entity.id)

    def set_filters(self, **values: object) -> None:
        self._values |= values
        self._update_widgets()
        self.changed.emit()

    def setVisible(self, visible: bool) -> None:
        if visible and not self._dropdowns:
            self._build_widgets()
        super().setVisible(visible)

    def _build_widgets(self) -> None:
        clock = self._context.app.clock
        grid = QGridLayout(self)
        grid.setSpacing(8)
        grid.setContentsMargins(0, 0, 0, 0)
        for key, (name, choices) in FILTERS.items():
            self._dropdowns[key] = ValueComboBox(name, choices, partial(self._on_filter_selected, key))
        for index, widget in enumerate(
            (*self._dropdowns.values(), Button(tr("Clear filters"), self.reset_filters, "quiet"))
        ):
            grid.addWidget(widget, *divmod(index, 3))
        today = to_qdate(clock.now(), clock)
        start_edit = set_accessible_name(QDateEdit(today.addMonths(-1)), tr("From"))
        self._date_edits = start_edit, set_accessible_name(QDateEdit(today), tr("To"))
        grid.addLayout(make_row(*self._date_edits), 2, 0, 1, 3)
        for date_edit in self._date_edits:
            date_edit.setCalendarPopup(True)
            date_edit.setCalendarWidget(CalendarPicker())
            date_edit.setDisplayFormat(tr("d MMM yyyy"))
            date_edit.dateChanged.connect(self.changed)
        fix_tab_order(self)
        self._update_widgets()

    def _on_filter_selected(self, key: str, value: object) -> None:
        self.set_filters(**{key: value})

    def _update_widgets(self) -> None:
        for key, dropdown in self._dropdowns.items():
            dropdown.set_value(self._values.get(key))
        for date_edit in self._date_edits:
            date_edit.setVisible(self._values.get("date") == CUSTOM_RANGE)

    async def _load_entities(self) -> None:
        entities = await self._context.app.entities.list_entities(self._context.persona.id)
        options = ANY_ENTITY | get_entity_names(entities)
        self._dropdowns["entity"].set_choices(options)
        self._update_widgets()
        if self._values.get("entity") not in options:
            self.set_filters(entity=None)
