"""An interactive transcript message: the bubble with its footer, context menu and key bindings."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import QEvent, QObject, QPoint, Qt
from PySide6.QtGui import QContextMenuEvent, QEnterEvent, QFocusEvent, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QWidget

from companion.core.i18n import tr
from companion.core.text import truncate_text
from companion.core.types.messages import DeliveryStatus, Message
from ui.chat import markdown
from ui.chat.actions import MessageAction, MessageActionFactory
from ui.chat.bubble import INDENT, MessageBubble
from ui.chat.feeds import MessageFeed
from ui.chat.footer import MessageFooter
from ui.chat.message_text import MAX_RENDERED_CHARS
from ui.widgets.menus import add_action, make_popup_menu
from ui.widgets.text import escape_mnemonics

_KEY_ACTIONS = {Qt.Key.Key_Delete: "delete", Qt.Key.Key_Left: "previous", Qt.Key.Key_Right: "next"}


class MessageWidget(MessageBubble):
    def __init__(self, factory: MessageActionFactory, feed: MessageFeed, message: Message, parent: QWidget) -> None:
        super().__init__(message, feed.persona.name, feed.persona.profile.avatar, parent)
        self.action_map: dict[str, MessageAction] = {}
        self._factory = factory
        self._feed = feed
        self._footer: MessageFooter | None = None
        self._inputs: tuple[Message, Message | None] | None = None
        self._is_last = self._is_match = self._keyboard_focus = False
        self.text.installEventFilter(self)

    def set_message(self, message: Message, previous: Message | None) -> None:
        if self._inputs == (message, previous):
            return
        self._inputs = message, previous
        self.action_map, old_actions = self._factory.build_actions(self._feed, message, previous), self.action_map
        if message.delivery is DeliveryStatus.STREAMING and len(message.text) < len(self.message.text):
            message = replace(message, text=self.message.text)
        changed = message != self.message or old_actions.keys() != self.action_map.keys()
        self.set_text(message.text)
        self.message = message
        if changed or not self._footer:
            if self._footer:
                self._footer.hide()
                self._footer.deleteLater()
            self._footer = MessageFooter(self._factory.context, message, self.action_map, self)
            self._footer.show()
            self.text.setAccessibleDescription(message.remark)
            self._layout_key = None
            self._update_buttons()

    def set_text(self, text: str) -> None:
        if text[: MAX_RENDERED_CHARS + 1] != self.message.text[: MAX_RENDERED_CHARS + 1]:
            self.text.set_markdown(text)
            self._layout_key = None
        self.message = replace(self.message, text=text)

    def set_last(self, is_last: bool) -> None:
        if is_last != self._is_last:
            self._is_last = is_last
            self._update_buttons()

    def set_highlight(self, is_match: bool, terms: list[str]) -> None:
        self._is_match = is_match
        self.text.highlight_terms(terms)
        self._update_outline()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QFocusEvent):
            self._keyboard_focus = event.reason() != Qt.FocusReason.MouseFocusReason
            self._update_buttons()
            self._update_outline()
        return False

    def enterEvent(self, event: QEnterEvent) -> None:
        self._update_buttons()

    def leaveEvent(self, event: QEvent) -> None:
        self._update_buttons()

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        self._open_menu(event.globalPos())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key(event.key())
        name = "copy" if event.matches(QKeySequence.StandardKey.Copy) else _KEY_ACTIONS.get(key, "")
        if name in self.action_map:
            self.action_map[name].run()
        elif key in (Qt.Key.Key_Space, Qt.Key.Key_Return):
            self._open_menu(self.mapToGlobal(self._bubble_rect.bottomLeft()))
        else:
            event.ignore()

    def _open_menu(self, position: QPoint) -> None:
        menu = make_popup_menu(self.window())
        if self.text.textCursor().hasSelection():
            add_action(menu, tr("Copy the selection"), self.text.copy)
        for code in markdown.extract_code_blocks(self.message.text[:MAX_RENDERED_CHARS]):
            name = tr("Copy the code “{start}”").format(start=escape_mnemonics(truncate_text(code, 24)))
            add_action(menu, name, partial(self._factory.copy_text, code))
        for action in self.action_map.values():
            add_action(menu, escape_mnemonics(action.name), action.run)
        menu.popup(position)

    def _fit_footer(self, top: int, width: int) -> int:
        assert self._footer
        self._footer.setGeometry(INDENT, top, width, self._footer.fit_width(width))
        return self._footer.height()

    def _update_outline(self) -> None:
        self._outlined = self._is_match or (self._keyboard_focus and self.text.hasFocus())
        self.update()

    def _update_buttons(self) -> None:
        if self._footer:
            active = self._is_last or self.underMouse() or self.text.hasFocus()
            self._footer.set_buttons_visible(active and self.message.delivery is not DeliveryStatus.STREAMING)
