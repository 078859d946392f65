"""The tier inspector pane: one column per tier, a history chart, recent moves, and dragging between columns."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QEvent, QModelIndex, QObject, QPoint, Qt, QTimer
from PySide6.QtGui import QKeyEvent, QKeySequence, QMouseEvent
from PySide6.QtWidgets import QApplication, QGridLayout, QWidget

from companion.core.events import ChangeTopic
from companion.core.i18n import tr
from companion.core.text import truncate_text
from companion.core.types.memories import Memory, Tier
from companion.core.types.tiers import DailyTierCounts, TierMoveRecord
from ui.context import UiContext
from ui.memory.actions import describe_memories, move_to_tier
from ui.memory.card_delegate import CardEntry
from ui.memory.card_list import CardList
from ui.memory.formatting import MAX_TITLE_LENGTH, TIER_LABELS, format_memory_count, join_details
from ui.tiers.column import TierColumn
from ui.widgets.bar_chart import BarChart, ChartBar
from ui.widgets.buttons import Button
from ui.widgets.formatting import format_number, format_short_date, format_time_or_day
from ui.widgets.layout import PANE_MARGINS, CardFrame, PaneHeader, make_column
from ui.widgets.reloader import DataReloader
from ui.widgets.text import Label

COUNTDOWN_MILLISECONDS = 60_000
KEY_OFFSETS: dict[int, int] = {Qt.Key.Key_Left: -1, Qt.Key.Key_Right: 1}


class TiersPane(QWidget):
    def __init__(self, context: UiContext) -> None:
        super().__init__()
        self._context = context
        self._maintenance_button = Button(tr("Tidy up now"), lambda: context.run(self._run_maintenance()))
        self._header = PaneHeader(tr("Tiers"), self._format_subtitle(), self._maintenance_button, wrap=True)
        self.columns = {tier: TierColumn(context, tier) for tier in Tier}
        self.chart = BarChart(tr("Memories by tier over time"))
        placeholder = Label(tr("Nothing has moved yet."), "dim", wrap=True)
        topics = ChangeTopic.MOVE, ChangeTopic.MEMORY
        self.moves = CardList(context, tr("Recent moves"), self._fetch_moves, placeholder, *topics, flat=True)
        self.moves.clicked.connect(self._open_move)
        self.moves.activated.connect(self._open_move)
        grid = QGridLayout()
        grid.setSpacing(12)
        reloader = DataReloader(context, self, self._load_overview, ChangeTopic.MEMORY)
        context.settings_changed.connect(reloader.force_reload)
        countdown = QTimer(self, interval=COUNTDOWN_MILLISECONDS)
        countdown.start()
        for index, tier_column in enumerate(self.columns.values()):
            grid.addWidget(tier_column, 0, index)
            grid.setColumnStretch(index, 1)
            tier_column.cards.activated.connect(partial(self._open_memory, tier_column.cards))
            tier_column.cards.selection_changed.connect(partial(self._clear_other_selections, tier_column.cards))
            countdown.timeout.connect(tier_column.cards.refresh)
        chart_card = CardFrame(Label(tr("Memories by tier"), "caption"), self.chart, look="well", spacing=4)
        grid.addWidget(chart_card, 1, 0, 1, 2)
        caption = make_column(Label(tr("Recent moves"), "caption"), margins=(8, 8, 0, 0))
        grid.addWidget(CardFrame(caption, self.moves, look="well", spacing=4, margins=8), 1, 2)
        grid.setRowStretch(0, 2)
        grid.setRowStretch(1, 1)
        self.setLayout(make_column(self._header, grid, spacing=16, margins=PANE_MARGINS))
        self.setFocusProxy(self.columns[Tier.HOT].cards)
        TierDragController(context, self, list(self.columns.values()))

    def _format_subtitle(self) -> str:
        line = tr("How close each memory is to {name}'s mind. Drag a card, or press {keys}.")
        keys = (QKeySequence(key).toString(QKeySequence.SequenceFormat.NativeText) for key in ("Ctrl+Left", "Right"))
        return line.format(name=self._context.persona.name, keys="/".join(keys))

    async def _load_overview(self) -> None:
        tiers, persona_id = self._context.app.tiers, self._context.persona.id
        self._header.set_subtitle(self._format_subtitle())
        overview = await tiers.get_overview(persona_id)
        for item in self.columns.values():
            item.show_overview(overview)
        bars = [_build_bar(item) for item in await tiers.list_daily_counts(persona_id)]
        self.chart.show_bars(bars, format_memory_count(max(bar.total for bar in bars)))

    async def _fetch_moves(self, offset: int, limit: int) -> list[CardEntry]:
        app = self._context.app
        return [
            CardEntry(
                (TierMoveRecord, (item.move, item.time)),
                item,
                truncate_text(item.text, MAX_TITLE_LENGTH),
                join_details(TIER_LABELS[item.move.after], item.move.reason, format_time_or_day(item.time, app.clock)),
                tier=item.move.after,
            )
            for item in (await app.tiers.list_recent_moves(self._context.persona.id))[offset : offset + limit]
        ]

    async def _run_maintenance(self) -> None:
        self._maintenance_button.setText(tr("Tidying…"))
        try:
            report = await self._context.app.tiers.run_maintenance(self._context.persona.id)
        finally:
            self._maintenance_button.setText(tr("Tidy up now"))
        self._context.show_toast(report.summary)

    def _clear_other_selections(self, cards: CardList, values: list[object]) -> None:
        for tier_column in self.columns.values():
            if values and tier_column.cards is not cards:
                tier_column.cards.select_keys()

    def _open_memory(self, cards: CardList, index: QModelIndex) -> None:
        self._context.show_memory(cards.entries[index.row()].value.id)

    def _open_move(self, index: QModelIndex) -> None:
        self._context.show_memory(self.moves.entries[index.row()].value.move.memory_id)


def _build_bar(tier_day: DailyTierCounts) -> ChartBar:
    counts = {"cold": tier_day.cold, "warm": tier_day.warm, "hot": tier_day.hot}
    labels = {tier: format_number(count) for tier, count in counts.items()}
    tooltip = tr("{day}: {hot} hot, {warm} warm, {cold} cold.").format(day=format_short_date(tier_day.day), **labels)
    return ChartBar(tier_day.day, counts, tooltip)


class TierDragController(QObject):
    """Moves cards by mouse or keyboard. QDrag would nest an event loop and expose memory text to other programs."""

    def __init__(self, context: UiContext, pane: QWidget, columns: Sequence[TierColumn]) -> None:
        super().__init__(pane)
        self._context, self._pane, self._columns = context, pane, columns
        self._press_position: QPoint | None = None
        self._dragged: list[Memory] = []
        self._label = Label(look="strong")
        self._drag_preview = CardFrame(self._label, look="notice", margins=12)
        self._drag_preview.setParent(pane)
        self._drag_preview.hide()
        for column in columns:
            column.cards.installEventFilter(self)
            column.cards.viewport().installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not isinstance(event, QKeyEvent | QMouseEvent):
            return False
        source = next(item for item in self._columns if watched in (item.cards, item.cards.viewport()))
        if isinstance(event, QKeyEvent):
            return event.type() == QEvent.Type.KeyPress and self._handle_key(source, event)
        return watched is not source.cards and self._handle_mouse(source, event)

    def _handle_key(self, source: TierColumn, event: QKeyEvent) -> bool:
        if event.key() == Qt.Key.Key_Escape and self._dragged:
            self._end_drag()
            return True
        index = self._columns.index(source) + KEY_OFFSETS.get(event.key(), 0)
        if event.key() in KEY_OFFSETS and 0 <= index < len(self._columns):
            if Qt.KeyboardModifier.ControlModifier in event.modifiers():
                self._move_memories(source.cards.selected_values, self._columns[index])
            self._columns[index].cards.setFocus(Qt.FocusReason.TabFocusReason)
        return event.key() in KEY_OFFSETS

    def _handle_mouse(self, source: TierColumn, event: QMouseEvent) -> bool:
        point = source.cards.viewport().mapTo(self._pane, event.position().toPoint())
        target = next((item for item in self._columns if item is not source and item.geometry().contains(point)), None)
        if event.type() == QEvent.Type.MouseButtonPress and event.button() == Qt.MouseButton.LeftButton:
            self._press_position = point if source.cards.itemAt(event.position().toPoint()) else None
        elif event.type() == QEvent.Type.MouseButtonRelease:
            dragged = self._end_drag()
            if target:
                self._move_memories(dragged, target)
            return bool(dragged)
        elif event.type() == QEvent.Type.MouseMove and Qt.MouseButton.LeftButton in event.buttons():
            if (
                self._press_position
                and (point - self._press_position).manhattanLength() >= QApplication.startDragDistance()
            ):
                self._press_position, self._dragged = None, source.cards.selected_values
            if self._dragged:
                self._update_drag(point, target)
            return True
        return False

    def _update_drag(self, point: QPoint, target: TierColumn | None) -> None:
        self._label.setText(describe_memories(self._dragged))
        self._drag_preview.adjustSize()
        self._drag_preview.move(point - self._drag_preview.rect().center())
        self._drag_preview.show()
        self._drag_preview.raise_()
        for column in self._columns:
            column.set_drop_target(column is target)

    def _end_drag(self) -> list[Memory]:
        dragged, self._dragged, self._press_position = self._dragged, [], None
        self._drag_preview.hide()
        for column in self._columns:
            column.set_drop_target(False)
        return dragged

    def _move_memories(self, memories: Sequence[Memory], target: TierColumn) -> None:
        if memories:
            move_to_tier(self._context, memories, target.tier)
            target.cards.select_keys(*((Memory, item.id) for item in memories))
            target.cards.setFocus()
