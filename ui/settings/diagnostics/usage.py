"""The diagnostics view of token usage and cost by day and purpose, with the daily cap."""

from collections.abc import Sequence
from datetime import date, timedelta
from itertools import groupby

from PySide6.QtCore import QLocale, Qt
from PySide6.QtWidgets import QHeaderView, QProgressBar, QTreeWidget, QTreeWidgetItem, QWidget

from companion.core.events import ChangeTopic
from companion.core.i18n import tr
from companion.core.settings.models import Provider
from companion.core.types.models import DailyUsage
from ui.context import UiContext
from ui.settings.form import build_group, build_settings_card
from ui.theme.theme import get_font
from ui.widgets.avatar import ColourDot
from ui.widgets.bar_chart import BarChart, ChartBar
from ui.widgets.formatting import format_number, format_short_date
from ui.widgets.layout import CardFrame, make_column, make_row
from ui.widgets.reloader import DataReloader
from ui.widgets.text import Label

CAP_FIELDS = frozenset({"daily_tokens", "daily_cost"})
DAYS = 30
COLOURS = {False: "accent", True: "cold"}
"""Theme colour tokens, keyed by whether the usage is from a background job."""
PURPOSES = {
    "chat": tr("Chat"),
    "connection test": tr("Testing a model"),
    "consolidation": tr("Thinking back"),
    "reflection": tr("Reflecting"),
    "pages": tr("Topic pages"),
    "description": tr("People and places"),
}


class TokenUsageView(QWidget):
    def __init__(self, context: UiContext) -> None:
        super().__init__()
        self._context = context
        self._today, self._month, self._cost = (Label(look="title") for _ in range(3))
        self._cost_note = Label(look="small", wrap=True)
        self._chart = BarChart(tr("Tokens by day. The table below has the figures."))
        self._chart.setFixedHeight(132)
        self._cap_bar = QProgressBar(textVisible=False)
        self._cap_bar.setAccessibleName(tr("Background work today"))
        self._cap_text = Label(look="dim", wrap=True)
        self._table = _build_table()
        self._by_day = QWidget()
        self._by_day.setLayout(build_group(tr("By day and purpose"), self._table))
        month = tr("tokens in {days} days").format(days=DAYS)
        metrics = (
            (self._today, Label(tr("tokens today"), "small", wrap=True)),
            (self._month, Label(month, "small", wrap=True)),
            (self._cost, self._cost_note),
        )
        tiles = make_row()
        for value, note in metrics:
            tiles.addWidget(CardFrame(value, note, None, spacing=0, margins=(16, 12, 16, 12)), 1)
        foreground = ColourDot(COLOURS[False]), Label(tr("For you"), "small")
        background = ColourDot(COLOURS[True]), Label(tr("In the background"), "small")
        legend = make_row(*foreground, 8, *background, None)
        cap_settings = build_settings_card(context, "background", only=CAP_FIELDS)
        cap = build_group(tr("Daily cap"), self._cap_text, self._cap_bar, 4, cap_settings)
        self.setLayout(make_column(make_column(tiles, CardFrame(self._chart, legend)), cap, self._by_day, spacing=24))
        context.settings_changed.connect(DataReloader(context, self, self._load_usage, ChangeTopic.USAGE).force_reload)

    async def _load_usage(self) -> None:
        app = self._context.app
        usage = await app.models.get_usage(DAYS)
        today = [item for item in usage if item.day == app.models.today]
        self._today.setText(format_number(sum(item.total_tokens for item in today)))
        self._month.setText(format_number(sum(item.total_tokens for item in usage)))
        self._cost.setText(_format_cost(usage) or "–")
        priced_note = tr("cost in {days} days").format(days=DAYS)
        is_free = app.settings.current.chat.provider is Provider.BUILTIN
        unpriced_note = tr("a built-in model is free") if is_free else tr("give a price under Models to see the cost")
        self._cost_note.setText(priced_note if _format_cost(usage) else unpriced_note)
        bars = [_build_bar(app.models.today - timedelta(days=ago), usage) for ago in reversed(range(DAYS))]
        peak = max(bar.total for bar in bars)
        self._chart.show_bars(bars, format_number(peak) if peak else tr("No model has been asked anything lately."))
        used = sum(item.total_tokens for item in today if item.background)
        cap = app.settings.current.background.daily_tokens
        self._cap_bar.setValue(100 * used // cap if used < cap else 100)
        text = tr("Background work has used {spent} of today's {cap} tokens.")
        self._cap_text.setText(text.format(spent=format_number(used), cap=format_number(cap)))
        self._fill_table(usage)
        self._by_day.setVisible(bool(usage))

    def _fill_table(self, usage: Sequence[DailyUsage]) -> None:
        scroll_position = self._table.verticalScrollBar().value()
        self._table.clear()
        for day, records in groupby(usage, lambda item: item.day):
            purposes = list(records)
            total = _build_usage_item(format_short_date(day), purposes)
            for index in range(total.columnCount()):
                total.setFont(index, get_font(13, 600))
            for item in purposes:
                total.addChild(_build_usage_item(PURPOSES.get(item.purpose, item.purpose), [item]))
            self._table.addTopLevelItem(total)
        self._table.expandAll()
        self._table.verticalScrollBar().setValue(scroll_position)


def _build_bar(day: date, usage: Sequence[DailyUsage]) -> ChartBar:
    tokens = dict.fromkeys(COLOURS.values(), 0)
    for item in usage:
        if item.day == day:
            tokens[COLOURS[item.background]] += item.total_tokens
    foreground, background = map(format_number, tokens.values())
    tooltip = tr("{day}: {own} for you, {background} in the background.")
    return ChartBar(day, tokens, tooltip.format(day=format_short_date(day), own=foreground, background=background))


def _build_table() -> QTreeWidget:
    table = QTreeWidget()
    table.setAccessibleName(tr("Tokens by day and purpose"))
    table.setRootIsDecorated(False)
    table.setItemsExpandable(False)
    table.setFont(get_font(13))
    table.setFixedHeight(280)
    table.setHeaderItem(_build_aligned_item(["", tr("Requests"), tr("Read"), tr("Reused"), tr("Written"), tr("Cost")]))
    table.header().setStretchLastSection(False)
    table.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
    table.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
    return table


def _build_usage_item(title: str, usage: Sequence[DailyUsage]) -> QTreeWidgetItem:
    counts = [(item.requests, item.prompt_tokens, item.cached_tokens, item.reply_tokens) for item in usage]
    totals = (format_number(sum(column)) for column in zip(*counts, strict=True))
    return _build_aligned_item([title, *totals, _format_cost(usage)])


def _build_aligned_item(texts: list[str]) -> QTreeWidgetItem:
    item = QTreeWidgetItem(texts)
    for index in range(1, len(texts)):
        item.setTextAlignment(index, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
    return item


def _format_cost(usage: Sequence[DailyUsage]) -> str:
    costs = [item.cost for item in usage if item.cost is not None]
    return QLocale().toString(float(sum(costs)), "f", 4 if 0 < sum(costs) < 0.01 else 2) if costs else ""
