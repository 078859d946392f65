"""Paints one message: the day heading, the speaker's avatar and the text bubble."""

from PySide6.QtCore import QPoint, QRect, QRectF, QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from companion.core.clock import Clock
from companion.core.i18n import tr
from companion.core.types.messages import Message, Role
from ui.chat.message_text import MessageTextView
from ui.theme.theme import get_colour, get_font
from ui.widgets.avatar import render_avatar
from ui.widgets.formatting import format_day

AVATAR_SIZE = 30
INDENT = AVATAR_SIZE + 12
PAD_X, PAD_Y = 17, 12
DAY_HEIGHT = 44
FOOTER_HEIGHT, FOOTER_MARGIN = 26, 4
GAP = 10


class MessageBubble(QWidget):
    def __init__(self, message: Message, name: str, avatar: bytes | None, parent: QWidget) -> None:
        """`name` and `avatar` belong to the persona, whoever wrote `message`."""
        super().__init__(parent)
        self.message = message
        self.day_heading = ""
        """Empty unless this is the first message of its day."""
        self._bubble_rect = QRect()
        self._layout_key: tuple[int, str] | None = None
        self._outlined = False
        self.text = MessageTextView(self)
        self.text.set_markdown(message.text)
        self.setFocusProxy(self.text)
        self.set_persona(name, avatar)

    @property
    def bubble_top(self) -> int:
        return self.y() + self._bubble_rect.top()

    def set_persona(self, name: str, avatar: bytes | None) -> None:
        self.speaker = self.message.speaker or (tr("You") if self.message.role is Role.USER else name)
        self._avatar = avatar if self.message.role is Role.PERSONA else None
        self.text.setAccessibleName(self.speaker)

    def update_day_heading(self, previous: Message | None, clock: Clock) -> None:
        zone = clock.get_timezone()
        same_day = previous and previous.time.astimezone(zone).date() == self.message.time.astimezone(zone).date()
        self.day_heading = "" if same_day else format_day(self.message.time, clock)

    def show_offscreen(self, width: int) -> None:
        """Lay out and show the widget outside the viewport, to spread the cost of a page over event loop turns."""
        self.fit_width(width)
        self.move(0, -self.height())
        self.show()

    def fit_width(self, width: int) -> None:
        if self._layout_key == (width, self.day_heading):
            return
        self._layout_key = width, self.day_heading
        is_user, top = self.message.role is Role.USER, DAY_HEIGHT if self.day_heading else 1
        max_width = width - INDENT - (width // 8 if width > 480 else 1)
        text_size = self.text.measure_text(max_width - 2 * PAD_X) if self.message.text else QSize(1, 1)
        bubble_width = text_size.width() + 2 * PAD_X
        # The leading of the last text line already pads the bottom of the bubble.
        height = text_size.height() + 2 * PAD_Y - 3 if self.message.text else 0
        self._bubble_rect = QRect(width - bubble_width - 1 if is_user else INDENT, top, bubble_width, height)
        self.text.setGeometry(QRect(self._bubble_rect.topLeft() + QPoint(PAD_X, PAD_Y), text_size))
        footer = self._fit_footer(top + height, width - INDENT if is_user else max_width)
        self.resize(width, top + height + footer - 1 + GAP)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        is_user = self.message.role is Role.USER
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if self.day_heading:
                painter.setFont(get_font(12, 500))
                painter.setPen(get_colour("dim"))
                heading_rect = QRect(0, 0, self.width(), DAY_HEIGHT - 8)
                painter.drawText(heading_rect, Qt.AlignmentFlag.AlignCenter, self.day_heading)
            if not is_user:
                avatar = render_avatar(self.speaker, self._avatar, AVATAR_SIZE, self.devicePixelRatio())
                painter.drawPixmap(0, self._bubble_rect.top() + 6, avatar)
            if self.message.text:
                fill, border = ("soft", "soft") if is_user else ("card", "line")
                painter.setPen(QPen(get_colour("accent"), 2) if self._outlined else QPen(get_colour(border)))
                painter.setBrush(get_colour(fill))
                painter.drawRoundedRect(QRectF(self._bubble_rect).adjusted(0.5, 0.5, -0.5, -0.5), 14, 14)

    def _fit_footer(self, top: int, width: int) -> int:
        """Lay out the footer at `top` and return its height in pixels."""
        return FOOTER_MARGIN + FOOTER_HEIGHT
