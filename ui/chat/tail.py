"""The area below the last message: a typing indicator, a retry button, or a welcome for an empty chat."""

import math
import time

from PySide6.QtCore import QPointF, QRectF, QSize, Qt, QTimer
from PySide6.QtGui import QHideEvent, QPainter, QPaintEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from companion.core.i18n import tr
from companion.core.types.personas import Persona
from ui.chat.bubble import AVATAR_SIZE, INDENT
from ui.theme.theme import get_colour
from ui.widgets.avatar import Avatar
from ui.widgets.buttons import Button, ClickHandler
from ui.widgets.layout import make_column, make_row
from ui.widgets.painting import draw_box
from ui.widgets.text import ElidedLabel, Label


class TranscriptTail(QWidget):
    def __init__(self, on_retry: ClickHandler) -> None:
        super().__init__()
        self._small_avatar, self._large_avatar = Avatar(AVATAR_SIZE), Avatar(72)
        self._welcome = ElidedLabel(look="heading")
        hint = Label(
            tr("What you say is remembered, and you can see and correct all of it under Memory."), "dim", wrap=True
        )
        hint.setMinimumHeight(48)
        self._welcome.setAlignment(Qt.AlignmentFlag.AlignCenter)
        hint.setAlignment(Qt.AlignmentFlag.AlignHCenter)
        self._hint = hint
        layouts = {
            "thinking": make_row(self._small_avatar, _TypingIndicator(), None, spacing=INDENT - AVATAR_SIZE),
            "unanswered": make_row(INDENT, Label(tr("No reply yet"), "dim"), Button(tr("Retry"), on_retry), None),
            "empty": make_column(96, make_row(self._large_avatar), 8, self._welcome, hint),
        }
        self._views = {name: QWidget() for name in layouts}
        for name, view in self._views.items():
            view.setLayout(layouts[name])
        self.setLayout(make_column(*self._views.values(), spacing=0))
        for view in self._views.values():
            view.hide()

    def set_state(self, state: str, persona: Persona, on_record: bool) -> None:
        """Show the view for `state`: "thinking", "unanswered", "empty", or "" for none."""
        for avatar in (self._small_avatar, self._large_avatar):
            avatar.set_persona(persona.name, persona.profile.avatar)
        self._views["thinking"].setAccessibleName(tr("{name} is thinking").format(name=persona.name))
        self._welcome.setText(tr("Say hello to {name}").format(name=persona.name))
        self._hint.setVisible(on_record)
        for name, view in self._views.items():
            view.setVisible(name == state)


class _TypingIndicator(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setFixedSize(QSize(68, 42))
        self._timer = QTimer(self, interval=80)
        self._timer.timeout.connect(self.update)

    def showEvent(self, event: QShowEvent) -> None:
        self._timer.start()

    def hideEvent(self, event: QHideEvent) -> None:
        self._timer.stop()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            draw_box(painter, QRectF(self.rect()), 14, "card", "line")
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(get_colour("dim"))
            for index in range(3):
                painter.setOpacity(0.6 + 0.4 * math.sin(5 * time.monotonic() - index))
                painter.drawEllipse(QPointF(22 + 12 * index, 21), 3, 3)
