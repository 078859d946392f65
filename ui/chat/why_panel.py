"""The "Why this reply" panel: each context item of a reply, with its reason, its source and edit actions."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from companion.core.events import ChangeTopic
from companion.core.i18n import tr
from companion.core.text import truncate_text
from companion.core.types.memories import Memory, MemoryOrigin, MemoryStatus
from companion.core.types.messages import Role
from companion.core.types.turns import ContextItem, TurnTrace
from companion.runtime.facade import Conversation
from ui.context import UiContext
from ui.memory.delete_dialogs import confirm_trash
from ui.theme.theme import get_font
from ui.widgets.avatar import ColourDot
from ui.widgets.buttons import Button, ClickHandler, IconButton
from ui.widgets.dialogs import ask_text, show_text
from ui.widgets.flow_layout import FlowLayout
from ui.widgets.formatting import format_date, format_number
from ui.widgets.layout import CardFrame, clear_layout, make_column, make_row, make_scroll_area
from ui.widgets.painting import draw_box
from ui.widgets.reloader import DataReloader
from ui.widgets.text import ElidedLabel, Label

AsyncCallback = Callable[[], Coroutine[Any, Any, object]]
PROMPT_SECTIONS = {
    "persona": (tr("Persona"), "dim"),
    "hot": (tr("Hot memories"), "hot"),
    "history": (tr("History"), "cold"),
    "recalled": (tr("Recalled"), "warm"),
    "message": (tr("Message"), "text"),
}


class WhyPanel(CardFrame):
    def __init__(self, context: UiContext, on_close: ClickHandler) -> None:
        super().__init__(look="side", margins=(16, 18, 4, 16))
        self._context = context
        self._reply: tuple[Conversation, int] | None = None
        self._items: tuple[ContextItem, ...] | None = None
        self._subtitle = ElidedLabel(look="small")
        self._cards = make_column()
        self._usage = make_column(margins=(0, 0, 12, 0))
        self._list = make_scroll_area(make_column(self._cards, None, spacing=0))
        self._list.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        close_button = IconButton("close", tr("Close"), on_close)
        titles = make_column(Label(tr("Why this reply"), "heading"), self._subtitle, spacing=2)
        self.body.addLayout(make_row(4, titles, close_button, 12, spacing=0))
        self.body.addSpacing(4)
        self.body.addWidget(self._list, 1)
        self.body.addLayout(self._usage)
        topics = ChangeTopic.MEMORY, ChangeTopic.MESSAGE, ChangeTopic.TRACE
        self._reloader = DataReloader(context, self, self._load_trace, *topics)

    def show_reply(self, conversation: Conversation, message_id: int) -> None:
        self._reply, self._items = (conversation, message_id), None
        self._reloader.force_reload()

    async def _load_trace(self) -> None:
        assert self._reply
        conversation, message_id = self._reply
        trace = await conversation.get_trace(message_id)
        self._subtitle.setText(tr("What {name} had in mind").format(name=self._context.persona.name))
        clear_layout(self._usage)
        if trace:
            self._usage.addWidget(_TokenUsagePanel(self._context, trace))
        items = trace.context_items if trace else ()
        if items == self._items and trace:
            return
        self._items, scroll_value = None, self._list.verticalScrollBar().value()
        clear_layout(self._cards)
        if not items:
            text = tr("No memories came to mind, so this reply rests on the recent chat alone.")
            self._cards.addWidget(CardFrame(Label(text if trace else tr("This reply is gone."), "dim", wrap=True)))
        for item in items:
            self._cards.addWidget(_ContextItemCard(self._context, item))
            await asyncio.sleep(0)
        self._items = items
        self._list.verticalScrollBar().setValue(scroll_value)


class _ContextItemCard(CardFrame):
    def __init__(self, context: UiContext, item: ContextItem) -> None:
        self._context = context
        self._item = item
        memory = item.memory
        text = truncate_text(item.text, 220)
        title = Label(text if memory or not item.message_id else f"“{text}”", wrap=True)
        title.setFont(get_font(13, 600 if memory else 400))
        outdated = tr("Since replaced") if memory and memory.status is MemoryStatus.SUPERSEDED else ""
        reason = Label(" · ".join(filter(None, (item.reason, outdated))), "small", wrap=True)
        buttons = [Button(name, partial(self._run_action, action), "quiet") for name, action in self._list_actions()]
        details = make_column(title, reason, make_row(self._make_source_link(), None), spacing=3)
        dot = make_column(4, ColourDot(memory.tier if memory else "edge"), None, spacing=0)
        button_row = make_row(7, *buttons, None, spacing=0)
        super().__init__(make_row(dot, details), button_row, spacing=2, margins=(14, 14, 14, 6))

    def _list_actions(self) -> list[tuple[str, AsyncCallback]]:
        memory = self._item.memory
        if memory is None:
            return [(tr("Forget"), self._forget_item)] if self._item.message_id else []
        if memory.status is not MemoryStatus.LIVE:
            return [(tr("Forget"), self._forget_item)]
        pin = partial(self._context.app.memories.set_pinned, [memory.id], memory.pin is None)
        return [
            (tr("Correct"), partial(self._edit_memory, memory)),
            (tr("Unpin") if memory.pin else tr("Pin"), pin),
            (tr("Forget"), self._forget_item),
        ]

    def _run_action(self, callback: AsyncCallback) -> None:
        self._context.run(callback())

    def _make_source_link(self) -> QWidget:
        item, context = self._item, self._context
        if item.message_id:
            templates = {Role.USER: tr("You said it on {date}"), Role.PERSONA: tr("{name} said it on {date}")}
            text = templates.get(item.role or Role.OTHER, tr("Said on {date}"))
            on_click = partial(context.show_message, item.message_id)
        elif item.memory:
            is_manual = item.memory.origin is MemoryOrigin.USER
            text = tr("You wrote it on {date}") if is_manual else tr("Remembered on {date}")
            on_click = partial(context.show_memory, item.memory.id)
        else:
            return Label(tr("A document of {date}").format(date=format_date(item.time, context.app.clock)), "small")
        text = text.format(name=truncate_text(context.persona.name, 12), date=format_date(item.time, context.app.clock))
        link = Button(text, on_click, "link")
        link.setFont(get_font(12))
        return link

    async def _edit_memory(self, memory: Memory) -> None:
        context = self._context
        text = await ask_text(self, tr("Correct this memory"), tr("Save"), memory.text, multiline=True)
        if text and text != memory.text:
            await context.app.memories.edit_memory(memory.id, text=text)
            context.show_toast(tr("Memory corrected"), undo=True)

    async def _forget_item(self) -> None:
        item, context = self._item, self._context
        quote = f"“{truncate_text(item.text, 60)}”"
        if item.memory:
            await confirm_trash(context, [item.memory.id], quote)
        elif item.message_id:
            await context.app.memories.forget_message(item.message_id)
            context.show_toast(tr("{what} stays in the chat, and won't be recalled").format(what=quote), undo=True)


class _TokenUsagePanel(QWidget):
    def __init__(self, context: UiContext, trace: TurnTrace) -> None:
        super().__init__()
        estimated_total = max(1, sum(trace.tokens.values()))
        total = trace.prompt_tokens or estimated_total
        # The section counts are estimates, so scale them to sum to the total that the model reported.
        legend, shares = FlowLayout(spacing=2), {}
        for key, (name, token) in PROMPT_SECTIONS.items():
            if trace.tokens.get(key):
                count = round(trace.tokens[key] * total / estimated_total)
                shares[token] = count / max(trace.context_size, total)
                entry, label = QWidget(), Label(f"{name} {format_number(count)}", "small")
                entry.setLayout(make_row(ColourDot(token), label, spacing=5, margins=(0, 0, 10, 0)))
                legend.addWidget(entry)
        template = tr("Prompt · {used} of {room} tokens")
        caption = Label(template.format(used=format_number(total), room=format_number(trace.context_size)), "caption")
        text = "\n\n".join(f"[{message.role}]\n{message.text}" for message in trace.prompt)
        prompt_link: QWidget = Label(tr("The full prompt is no longer kept."), "small", wrap=True)
        if text:
            prompt_link = Button(
                tr("Show the full prompt"), lambda: context.run(show_text(self, tr("The full prompt"), text)), "link"
            )
        bar = _TokenUsageBar(shares)
        self.setLayout(make_column(caption, bar, legend, make_row(prompt_link, None), margins=(4, 8, 4, 0)))


class _TokenUsageBar(QWidget):
    def __init__(self, shares: dict[str, float]) -> None:
        super().__init__()
        self._shares = shares
        self.setFixedHeight(10)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            x = 0.0
            for token, share in (*self._shares.items(), ("line", 1)):
                width = min(max(4, share * self.width() - 2), max(0, self.width() - x))
                draw_box(painter, QRectF(x, 0, width, self.height()), 3, token)
                x += width + 2
