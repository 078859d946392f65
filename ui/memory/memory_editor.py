"""The editor for one memory. Each change is saved immediately as one undo step."""

from datetime import timedelta
from functools import partial
from typing import Unpack

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QCheckBox, QSizePolicy, QSlider, QWidget

from companion.core.errors import CompanionError
from companion.core.i18n import tr
from companion.core.types.browsing import MemoryEdit
from companion.core.types.memories import (
    COMMITMENT_KINDS,
    PAGE_KINDS,
    STATEMENT_KINDS,
    Memory,
    MemoryKind,
    MemoryStatus,
    MemorySubject,
    ProfileSection,
)
from companion.core.types.profile import SECTION_TITLES
from ui.context import UiContext
from ui.memory.actions import move_to_section
from ui.memory.formatting import KIND_LABELS, TIER_DESCRIPTIONS, TIER_LABELS, format_expiry
from ui.memory.widgets import AutosaveTextEdit, build_section
from ui.widgets.buttons import Button, Chip, ChipGroup
from ui.widgets.calendar import CalendarPicker
from ui.widgets.combo_box import ValueComboBox
from ui.widgets.dialogs import StandardDialog, run_dialog
from ui.widgets.formatting import format_date, from_qdate, to_qdate
from ui.widgets.layout import make_column, make_row
from ui.widgets.text import Label, escape_tooltip

LIFETIMES = {
    timedelta(0): tr("It is over"),
    timedelta(hours=1): tr("An hour"),
    timedelta(days=1): tr("A day"),
    timedelta(days=3): tr("Three days"),
    timedelta(days=7): tr("A week"),
    timedelta(days=30): tr("A month"),
    timedelta(days=365): tr("A year"),
    None: tr("No end"),
}


class ImportanceSlider(QSlider):
    def __init__(self) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self.setAccessibleName(tr("Importance"))
        self.setRange(1, 10)
        self.setPageStep(1)
        self.setTracking(False)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()


class MemoryEditor(QWidget):
    def __init__(self, context: UiContext) -> None:
        super().__init__()
        self._context = context
        self._memory: Memory | None = None
        self._title = AutosaveTextEdit(context, tr("Page name"))
        self.text = AutosaveTextEdit(context, tr("Memory text"), 3)
        self._kind = ValueComboBox(tr("Kind"), KIND_LABELS, lambda kind: self._apply_edit(kind=kind))
        self._lifetime = ValueComboBox(tr("Lasts"), LIFETIMES, lambda value: self._apply_edit(lifetime=value))
        self._date = Button("", lambda: context.run(self._choose_date(), self))
        self._lifetime_section = build_section(tr("Lasts"), self._lifetime)
        self._date_section = build_section(tr("When"), self._date)
        self._date.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.MinimumExpanding)
        self._date_section.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Ignored)
        self._section = ValueComboBox(tr("Section"), {None: tr("Not shown there"), **SECTION_TITLES}, self._move_memory)
        self._profile_section = build_section(tr("In About you"), self._section)
        self._importance = ImportanceSlider()
        self._importance.valueChanged.connect(lambda value: self._apply_edit(importance=value))
        self._importance.sliderMoved.connect(self._show_importance)
        self._importance_label = Label(look="small")
        self._tier = ChipGroup(TIER_LABELS, tr("Tier"))
        self._tier.chosen.connect(lambda tier: self._apply_edit(tier=tier))
        for tier, chip in self._tier.chips.items():
            chip.setToolTip(escape_tooltip(TIER_DESCRIPTIONS[tier]))
        self._pin = Chip(tr("Pin"), lambda: self._apply_edit(pinned=self._pin.isChecked()))
        self._pin.setToolTip(escape_tooltip(tr("A pinned memory stays hot")))
        self._shared = QCheckBox(tr("Share with every persona"))
        self._shared.clicked.connect(lambda shared: self._apply_edit(scope=None if shared else context.persona.id))
        kind_row = make_row(build_section(tr("Kind"), self._kind), self._lifetime_section, self._date_section)
        for index, stretch in enumerate((2, 3, 2)):
            kind_row.setStretch(index, stretch)
        self._attributes = QWidget()
        importance_section = build_section(tr("Importance"), make_row(self._importance, self._importance_label))
        tier_section = build_section(tr("Tier"), make_row(self._tier, None, self._pin, spacing=0), self._shared)
        self._attributes.setLayout(
            make_column(kind_row, self._profile_section, importance_section, tier_section, spacing=16)
        )
        self.setLayout(make_column(self._title, self.text, 8, self._attributes))

    def set_item(self, memory: Memory | None) -> None:
        self._memory = memory
        if memory is None:
            self._title.unbind_text()
            self.text.unbind_text()
            return
        edit, clock = partial(self._context.app.memories.edit_memory, memory.id), self._context.app.clock
        self._title.bind_text(memory.id, memory.title, lambda title: edit(title=title))
        self._title.setVisible(memory.kind in PAGE_KINDS)
        self.text.bind_text(memory.id, memory.text, lambda text: edit(text=text))
        self.text.enter_saves = memory.kind not in PAGE_KINDS
        for field in (self._title, self.text):
            field.setReadOnly(memory.status not in (MemoryStatus.LIVE, MemoryStatus.PENDING))
        self._attributes.setVisible(memory.status is MemoryStatus.LIVE)
        self._kind.set_value(memory.kind)
        self._lifetime_section.setVisible(memory.kind is MemoryKind.NOTE)
        self._lifetime.setPlaceholderText(format_expiry(memory, clock) or LIFETIMES[None])
        self._lifetime.setCurrentIndex(-1)
        self._date_section.setVisible(memory.kind in (MemoryKind.EVENT, *COMMITMENT_KINDS))
        self._date.setText(format_date(memory.starts_at, clock) if memory.starts_at else tr("Set a date…"))
        self._profile_section.setVisible(memory.kind in STATEMENT_KINDS and memory.subject is MemorySubject.USER)
        self._section.set_value(memory.section)
        if not self._importance.isSliderDown():
            with QSignalBlocker(self._importance):
                self._importance.setValue(round(memory.importance))
            self._show_importance(round(memory.importance))
        self._tier.set_value(memory.tier)
        self._pin.setChecked(memory.pin is not None)
        self._shared.setChecked(memory.persona_id is None)
        self._shared.setVisible(memory.subject is not MemorySubject.STORY)

    def _show_importance(self, value: int) -> None:
        self._importance_label.setText(tr("{value} of 10").format(value=value))

    def _move_memory(self, section: ProfileSection | None) -> None:
        if self._memory and section is not self._memory.section:
            move_to_section(self._context, self._memory, section)

    def _apply_edit(self, **change: Unpack[MemoryEdit]) -> None:
        if self._memory:
            self._context.run(self._save_edit(self._memory.id, change))

    async def _save_edit(self, memory_id: int, change: MemoryEdit) -> None:
        try:
            await self._context.app.memories.edit_memory(memory_id, **change)
        except CompanionError:
            self.set_item(self._memory)
            raise

    async def _choose_date(self) -> None:
        assert self._memory
        memory, clock = self._memory, self._context.app.clock
        calendar = CalendarPicker(to_qdate(memory.starts_at or clock.now(), clock))
        dialog = StandardDialog(self, tr("When is it?"), calendar, action=tr("Set the date"))
        calendar.activated.connect(dialog.accept)

        def clear_date() -> None:
            dialog.reject()
            self._context.run(self._save_edit(memory.id, {"starts_at": None, "ends_at": None}))

        if memory.starts_at:
            dialog.buttons.insertWidget(0, Button(tr("No date"), clear_date))
        if await run_dialog(dialog):
            start = from_qdate(calendar.selectedDate(), clock, time_source=memory.starts_at)
            duration = memory.ends_at - memory.starts_at if memory.starts_at and memory.ends_at else timedelta(days=1)
            await self._save_edit(memory.id, {"starts_at": start, "ends_at": start + duration})
