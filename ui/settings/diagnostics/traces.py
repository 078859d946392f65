"""The diagnostics views of turn traces, sessions queued for consolidation, and background job traces."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QWidget

from companion.core.events import ChangeTopic
from companion.core.i18n import tr, trn
from companion.core.text import truncate_text
from companion.core.types.consolidation import JobTrace, QueuedSession
from companion.core.types.turns import TurnTrace
from ui.context import UiContext
from ui.settings.form import build_action_row, build_group
from ui.widgets.buttons import Button, IconButton
from ui.widgets.formatting import format_day, format_duration, format_number, format_time
from ui.widgets.layout import CardFrame, LayoutItem, Separator, make_column, make_row
from ui.widgets.progress import ProgressWidget
from ui.widgets.reloader import DataReloader
from ui.widgets.text import Label

MAX_TRACES = 20
MAX_SESSIONS = 8


class ExpandableCard(CardFrame):
    def __init__(
        self, title: str, text: str, details: Callable[[], list[LayoutItem]] | None, failed: bool = False
    ) -> None:
        super().__init__(margins=(16, 10, 12, 10))
        self._build_details = details
        self._details_panel = QWidget()
        self._toggle = IconButton("down", tr("Details: {title}").format(title=title), self._on_toggle)
        subtitle = Label(text, "error" if failed else "small", wrap=True)
        header = make_row(make_column(Label(title, wrap=True), subtitle, spacing=2))
        header.setStretch(0, 1)
        self.body.addLayout(header)
        if details:
            header.addWidget(self._toggle)
        self.body.addWidget(self._details_panel)
        self._details_panel.hide()

    def _on_toggle(self) -> None:
        if self._build_details and not self._details_panel.layout():
            self._details_panel.setLayout(make_column(Separator(), *self._build_details(), margins=(0, 0, 4, 4)))
        self._details_panel.setVisible(self._details_panel.isHidden())
        self._toggle.set_icon("down" if self._details_panel.isHidden() else "up")


class KeyedWidgetList(QWidget):
    """Reuses the widget of each unchanged value, so that cards stay expanded across reloads."""

    def __init__(self, empty_text: str, factory: Callable[[Any], QWidget]) -> None:
        super().__init__()
        self._factory = factory
        self._items: dict[Hashable, tuple[object, QWidget]] = {}
        self._placeholder = CardFrame(Label(empty_text, "dim", wrap=True), look="well")
        self._box = make_column(self._placeholder)
        self.setLayout(self._box)

    def set_items(self, values: Mapping[Any, object]) -> None:
        for key in [key for key, (value, _) in self._items.items() if values.get(key) != value]:
            widget = self._items.pop(key)[1]
            self._box.removeWidget(widget)
            widget.hide()
            widget.deleteLater()
        for index, (key, value) in enumerate(values.items()):
            if key not in self._items:
                self._items[key] = value, self._factory(value)
                self._box.insertWidget(index, self._items[key][1])
        self._placeholder.setHidden(bool(values))


def _build_reason_row(text: str, reason: str) -> LayoutItem:
    return make_column(Label(text, wrap=True), Label(reason, "small", wrap=True), spacing=0)


class TurnTracesView(QWidget):
    def __init__(self, context: UiContext) -> None:
        super().__init__()
        self._context = context
        empty_text = tr("After each reply, this shows how long it took and what was recalled.")
        self._entries = KeyedWidgetList(empty_text, self._build_trace_card)
        self.setLayout(make_column(self._entries))
        DataReloader(context, self, self._load_traces, ChangeTopic.TRACE, ChangeTopic.MEMORY)

    async def _load_traces(self) -> None:
        traces = await self._context.app.chat.list_traces(self._context.persona.id, MAX_TRACES)
        self._entries.set_items({trace.message_id: trace for trace in traces})

    def _build_trace_card(self, trace: TurnTrace) -> ExpandableCard:
        clock = self._context.app.clock
        title = tr("{day}, {time}").format(day=format_day(trace.time, clock), time=format_time(trace.time, clock))
        text = tr("{seconds:.1f} s · {read} tokens read, {reused} of them reused · {written} written").format(
            seconds=sum(trace.milliseconds.values()) / 1000,
            read=format_number(trace.prompt_tokens),
            reused=format_number(trace.cached_tokens),
            written=format_number(trace.reply_tokens),
        )
        return ExpandableCard(title, text, lambda: self._build_details(trace))

    def _build_details(self, trace: TurnTrace) -> list[LayoutItem]:
        names = {
            "notice": tr("Noticing"),
            "model": tr("Starting the model"),
            "recall": tr("Recalling"),
            "prompt": tr("Writing the prompt"),
            "first token": tr("Until the first word"),
            "reply": tr("Writing the reply"),
            "persona": tr("Persona"),
            "hot": tr("Hot memories"),
            "history": tr("Recent chat"),
            "recalled": tr("Recalled"),
            "message": tr("Your message"),
        }
        times = {
            names.get(k, k): tr("{count} ms").format(count=format_number(round(v)))
            for k, v in trace.milliseconds.items()
        }
        tokens = {names.get(part, part): format_number(count) for part, count in trace.tokens.items()}
        budget = tr("Tokens, of {context}").format(context=format_number(trace.context_size))
        context_rows = [_build_reason_row(truncate_text(item.text, 300), item.reason) for item in trace.context_items]
        return [
            make_row(_build_metrics_grid(tr("Time"), times), _build_metrics_grid(budget, tokens), spacing=32),
            4,
            Label(tr("In mind"), "caption"),
            *(context_rows or [Label(tr("Nothing beyond the recent chat."), "dim")]),
            make_row(Button(tr("Show in chat"), lambda: self._context.show_message(trace.message_id), "link"), None),
        ]


def _build_metrics_grid(title: str, metrics: Mapping[str, str]) -> QGridLayout:
    grid = QGridLayout()
    grid.setVerticalSpacing(4)
    grid.addWidget(Label(title, "caption"), 0, 0, 1, 2)
    for row_index, (name, value) in enumerate(metrics.items(), 1):
        grid.addWidget(Label(name, "dim"), row_index, 0)
        grid.addWidget(Label(value), row_index, 1, Qt.AlignmentFlag.AlignRight)
    grid.setRowStretch(len(metrics) + 1, 1)
    return grid


class BackgroundJobsView(QWidget):
    def __init__(self, context: UiContext) -> None:
        super().__init__()
        self._context = context
        self._consolidation = context.app.consolidation
        self._queue = KeyedWidgetList(tr("Nothing is waiting."), self._build_session_card)
        self._overflow_label = Label(tr("More are waiting behind these."), "dim")
        empty_text = tr("When a chat has gone quiet, it is turned into memories. Each run shows here.")
        self._traces = KeyedWidgetList(empty_text, self._build_trace_card)
        self._run_button = Button(tr("Think back now"), lambda: context.run(self._run_consolidation(), self))
        self._progress = ProgressWidget()
        buttons = make_row(self._run_button, None)
        queue_group = build_group(tr("Waiting"), self._queue, self._overflow_label, buttons, self._progress)
        self.setLayout(make_column(queue_group, build_group(tr("Latest runs"), self._traces), spacing=24))
        self._overflow_label.hide()
        DataReloader(context, self, self._load_jobs, ChangeTopic.SESSION, ChangeTopic.TRACE, ChangeTopic.MEMORY)

    async def _load_jobs(self) -> None:
        pending_sessions = await self._consolidation.list_pending_sessions(self._context.persona.id)
        sessions = sorted(pending_sessions, key=lambda session: not session.waiting_because)
        traces = await self._consolidation.list_traces(self._context.persona.id, MAX_TRACES)
        self._queue.set_items({session.id: session for session in sessions[:MAX_SESSIONS]})
        self._overflow_label.setVisible(len(sessions) > MAX_SESSIONS)
        self._traces.set_items({trace.id: trace for trace in traces})

    async def _run_consolidation(self) -> None:
        self._run_button.setEnabled(False)
        try:
            job = self._consolidation.consolidate_now(self._context.persona.id)
            report = await self._progress.track_task(job, tr("Thinking back…"))
        finally:
            self._run_button.setEnabled(True)
        self._context.show_toast(report.summary)

    def _build_session_card(self, session: QueuedSession) -> CardFrame:
        clock = self._context.app.clock
        title = trn("{day} · {count} message", "{day} · {count} messages", session.messages)
        reason = session.waiting_because or tr("Its turn has not come yet.")
        if session.retry_at and session.retry_at > clock.now():
            delay = format_duration(session.retry_at - clock.now())
            reason = tr("{reason} Next try in {span}.").format(reason=reason, span=delay)
        retry = Button(tr("Retry"), lambda: self._context.run(self._consolidation.retry_session(session.id), self))
        title = title.format(day=format_day(session.last_at, clock), count=format_number(session.messages))
        buttons = [retry] if session.waiting_because else []
        return CardFrame(build_action_row(title, reason, *buttons), margins=(16, 10, 16, 10))

    def _build_trace_card(self, trace: JobTrace) -> ExpandableCard:
        clock = self._context.app.clock
        title = tr("{day}, {time}").format(day=format_day(trace.time, clock), time=format_time(trace.time, clock))
        details = (lambda: self._build_details(trace)) if trace.stored_memories or trace.rejected_outputs else None
        return ExpandableCard(title, trace.outcome, details, trace.failed)

    def _build_details(self, trace: JobTrace) -> list[LayoutItem]:
        parts: list[LayoutItem] = []
        if trace.stored_memories:
            parts.append(Label(tr("Kept"), "caption"))
            parts += [self._build_memory_row(*memory) for memory in trace.stored_memories]
        if trace.rejected_outputs:
            parts.append(Label(tr("Left out"), "caption"))
        return parts + [_build_reason_row(item.text, item.reason) for item in trace.rejected_outputs]

    def _build_memory_row(self, memory_id: int, text: str) -> LayoutItem:
        open_button = IconButton("right", tr("Open in Memory"), lambda: self._context.show_memory(memory_id))
        return make_row(Label(text, wrap=True), open_button)
