"""The footer of a message: error, request results, linked memories, version selector, timestamp and action buttons."""

from collections.abc import Mapping
from functools import partial
from typing import TypeVar

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHBoxLayout, QWidget

from companion.core.i18n import tr, trn
from companion.core.request_wording import describe_result
from companion.core.text import truncate_text
from companion.core.types.messages import DeliveryStatus, LinkedMemory, Message, Role
from companion.core.types.requests import RequestResult, RequestStatus
from ui.chat.actions import MessageAction, get_button_text
from ui.chat.bubble import FOOTER_HEIGHT, FOOTER_MARGIN
from ui.chat.message_text import MAX_RENDERED_CHARS
from ui.context import UiContext
from ui.theme.theme import get_font
from ui.widgets.buttons import Button, ButtonLook, IconButton
from ui.widgets.dialogs import show_text
from ui.widgets.formatting import format_time
from ui.widgets.layout import CardFrame, make_column, make_row
from ui.widgets.text import Label, escape_tooltip, set_look

B = TypeVar("B", bound=Button)
MAX_CHIPS = 4
VERSIONS_WIDTH = 80
BUTTONS_WIDTH = 158
NARROW_WIDTH = 400


class MessageFooter(QWidget):
    def __init__(
        self, context: UiContext, message: Message, actions: Mapping[str, MessageAction], parent: QWidget
    ) -> None:
        super().__init__(parent)
        self._context = context
        self._message = message
        self._actions = actions
        self._is_user = message.role is Role.USER
        self._buttons: list[IconButton] = []
        self._why_button: Button | None = None
        self._chips: list[tuple[Button, str]] = []
        layout = make_column(spacing=4, margins=(0, FOOTER_MARGIN, 0, 0))
        if message.delivery is DeliveryStatus.FAILED:
            layout.addWidget(self._make_error_card())
        elif message.remark:
            layout.addWidget(Label(message.remark, "small", wrap=True))
        for result in message.request_results:
            layout.addWidget(self._make_request_card(result))
        requested_ids = {result.memory_id for result in message.request_results}
        memories = [memory for memory in message.linked_memories if memory.memory_id not in requested_ids]
        corrected_ids = {result.memory_id for result in message.request_results if result.replaced_text}
        updated = [memory for memory in message.linked_memories if memory.memory_id not in corrected_ids]
        updates = [(earlier, later) for later in updated for earlier in later.replaced]
        for earlier, later in updates[:MAX_CHIPS]:
            layout.addLayout(make_row(None, self._make_update_card(earlier, later), spacing=0))
        chips = [self._make_chip(memory) for memory in memories[:MAX_CHIPS] if not memory.replaced]
        for chip in chips[:-1]:
            layout.addLayout(make_row(None, chip, spacing=0))
        self._row = self._make_status_row()
        if chips:
            self._row.addLayout(chips[-1])
        layout.addLayout(self._row)
        self.setLayout(layout)

    def fit_width(self, width: int) -> int:
        crowded = self._chips or self._message.version_ids or self._message.delivery is DeliveryStatus.STOPPED
        self._timestamp.setVisible(width >= NARROW_WIDTH or not crowded)
        reserved_width = BUTTONS_WIDTH + (VERSIONS_WIDTH if self._message.version_ids else 0)
        chip_width = width - reserved_width - (0 if self._timestamp.isHidden() else self._timestamp.sizeHint().width())
        for chip, text in self._chips:
            chip.setText(chip.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, chip_width))
        return self.heightForWidth(width) if self.hasHeightForWidth() else self.sizeHint().height()

    def set_buttons_visible(self, visible: bool) -> None:
        """Show or hide the action buttons. They are created lazily, since most messages are never hovered."""
        if visible and not self._buttons:
            for action in (action for action in self._actions.values() if action.icon):
                self._buttons.append(_make_small(IconButton(action.icon, action.name, action.run)))
                index = len(self._buttons) if self._is_user else self._row.count() - 1
                self._row.insertWidget(index, self._buttons[-1])
        if self._why_button and self._why_button.property("look") != (look := "soft" if visible else "quiet"):
            set_look(self._why_button, look)
        for button in self._buttons:
            button.setVisible(visible)

    def _make_error_card(self) -> CardFrame:
        buttons = [Button(tr("Model settings"), partial(self._context.show_pane, "settings"))]
        if retry := self._actions.get("regenerate"):
            buttons.insert(0, Button(retry.name, retry.run, "primary"))
        cause = Label(self._message.remark, wrap=True, selectable=True)
        return CardFrame(cause, make_row(*map(_make_small, buttons), None), look="notice", spacing=12)

    def _make_request_card(self, result: RequestResult) -> CardFrame:
        is_settled = result.status in (RequestStatus.DONE, RequestStatus.UNDONE, RequestStatus.REDUNDANT)
        text = describe_result(result, self._context.app.clock.get_timezone())
        row = make_row(Label(text, "dim" if is_settled else "accent", wrap=True), spacing=12)
        row.setStretch(0, 1)
        if action := self._actions.get(f"request {result.id}"):
            row.addWidget(_make_small(Button(get_button_text(result), action.run, "soft")))
        return CardFrame(row, margins=(12, 6, 8, 6))

    def _make_update_card(self, earlier: LinkedMemory, later: LinkedMemory) -> CardFrame:
        undo_action = self._actions[f"keep {earlier.memory_id}"]
        undo_button = _make_small(Button(tr("Undo"), undo_action.run, "soft"))
        undo_button.setToolTip(escape_tooltip(undo_action.name))
        return CardFrame(
            make_row(Label(tr("Updated"), "caption"), None, undo_button),
            make_row(self._make_link(earlier, tr("Before: {memory}"), "quiet"), None),
            make_row(self._make_link(later, tr("Now: {memory}"), "noted"), None),
            spacing=2,
            margins=8,
        )

    def _make_link(self, memory: LinkedMemory, template: str, look: ButtonLook) -> Button:
        """Return a button that opens `memory`. `fit_width` sets its text."""
        link = _make_small(Button("", partial(self._context.show_memory, memory.memory_id), look))
        link.setToolTip(escape_tooltip(truncate_text(memory.text, 600)))
        self._chips.append((link, template.format(memory=truncate_text(memory.text, 200))))
        return link

    def _make_chip(self, memory: LinkedMemory) -> QHBoxLayout:
        chip = self._make_link(memory, tr("Noted: {memory}"), "noted")
        trash_action = self._actions[f"trash {memory.memory_id}"]
        return make_row(chip, _make_small(IconButton("undo", trash_action.name, trash_action.run)), spacing=2)

    def _make_status_row(self) -> QHBoxLayout:
        message, items = self._message, list[QWidget | int]()
        if (why := self._actions.get("why")) and message.text:
            count = message.memories_used or 0
            count_text = trn("{count} memory used", "{count} memories used", count).format(count=count)
            self._why_button = _make_small(Button(count_text if count else why.name, why.run, "quiet"))
            items += [self._why_button, 4]
        if len(message.text) > MAX_RENDERED_CHARS:
            items.append(_make_small(Button(tr("Show all"), self._show_full_text, "soft")))
        if self._actions.keys() & {"previous", "next"}:
            counter = Label(f"{message.version_ids.index(message.id) + 1}/{len(message.version_ids)}", "small")
            items += [self._make_arrow("previous", "left"), counter, self._make_arrow("next", "right")]
        stopped = tr("Stopped") if message.delivery is DeliveryStatus.STOPPED else ""
        time = format_time(message.time, self._context.app.clock)
        caption = " · ".join(filter(None, (truncate_text(message.speaker, 30), time, stopped)))
        self._timestamp = label = Label(caption, "small")
        label.setContentsMargins(4, 0, 6, 0)
        label.setMinimumHeight(FOOTER_HEIGHT)
        return make_row(None, *items, label, spacing=0) if self._is_user else make_row(*items, label, None, spacing=0)

    def _make_arrow(self, key: str, icon: str) -> IconButton:
        name = tr("Previous version") if key == "previous" else tr("Next version")
        arrow = _make_small(IconButton(icon, name, self._actions[key].run if key in self._actions else None))
        arrow.setEnabled(key in self._actions)
        return arrow

    def _show_full_text(self) -> None:
        self._context.run(show_text(self, tr("The whole message"), self._message.text))


def _make_small(button: B) -> B:
    """Make `button` compact and mouse-only: the keyboard has the context menu, and Tab would visit hundreds."""
    button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    button.setProperty("small", True)
    button.setFont(get_font(12, 500))
    if isinstance(button, IconButton):
        button.setFixedSize(FOOTER_HEIGHT, FOOTER_HEIGHT)
    return button
