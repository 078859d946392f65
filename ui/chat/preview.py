"""The chat shown while the runtime starts: the latest messages and a composer that cannot send yet."""

from PySide6.QtWidgets import QWidget

from companion.core.clock import SystemClock
from companion.core.types.messages import ChatPreview
from ui.chat.bubble import MessageBubble
from ui.chat.composer import Composer
from ui.chat.header import ChatHeader
from ui.chat.scroll_area import MessageScrollArea, make_chat_layout

PREVIEW_MESSAGE_COUNT = 12


class ChatPreviewPane(QWidget):
    def __init__(self, preview: ChatPreview) -> None:
        super().__init__()
        header, self.messages, self.composer = ChatHeader(), MessageScrollArea(QWidget()), Composer()
        header.set_name(preview.name)
        self.composer.set_recipient(preview.name)
        # Sending is unavailable, so put submitted text back in the field.
        self.composer.field.submitted.connect(self.composer.set_text)
        self.setLayout(make_chat_layout(header, self.messages, self.composer))
        self.setFocusProxy(self.composer)
        clock, previous, bubbles = SystemClock(), None, []
        for message in preview.messages:
            bubbles.append(MessageBubble(message, preview.name, preview.avatar, self.messages.canvas))
            bubbles[-1].update_day_heading(previous, clock)
            previous = message
        self.messages.rows = bubbles
