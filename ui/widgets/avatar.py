"""The circular persona avatar, and the coloured dot that marks a tier."""

from functools import lru_cache

from PySide6.QtCore import QRect, QRectF, Qt
from PySide6.QtGui import QImage, QPainter, QPaintEvent, QPixmap
from PySide6.QtWidgets import QWidget

from ui.theme.theme import get_colour, get_font
from ui.widgets.painting import draw_box


def render_avatar(name: str, picture: bytes | None, size: int, scale: float) -> QPixmap:
    """Render `picture` as a circle, or the initial of `name` if there is no picture."""
    pixmap = _draw_avatar(name.strip()[:1].upper(), picture, round(size * scale), get_colour("accent").name())
    pixmap.setDevicePixelRatio(scale)
    return pixmap


@lru_cache(maxsize=64)
def _draw_avatar(initial: str, picture: bytes | None, length: int, background: str) -> QPixmap:
    pixmap = QPixmap(length, length)
    pixmap.fill(Qt.GlobalColor.transparent)
    image = QImage.fromData(picture) if picture else QImage()
    with QPainter(pixmap) as painter:
        draw_box(painter, QRectF(pixmap.rect()), length / 2, "accent")
        if image.isNull():
            font = get_font(weight=600)
            font.setPixelSize(round(length * 0.44))
            painter.setFont(font)
            painter.setPen(get_colour("on_accent"))
            painter.drawText(pixmap.rect(), Qt.AlignmentFlag.AlignCenter, initial)
        else:
            fill, smooth = Qt.AspectRatioMode.KeepAspectRatioByExpanding, Qt.TransformationMode.SmoothTransformation
            image = image.scaled(length, length, fill, smooth)
            painter.setCompositionMode(QPainter.CompositionMode.CompositionMode_SourceAtop)
            painter.drawImage(pixmap.rect(), image, QRect((image.width() - length) // 2, 0, length, length))
    return pixmap


class Avatar(QWidget):
    def __init__(self, size: int, name: str = "", picture: bytes | None = None) -> None:
        super().__init__()
        self.setFixedSize(size, size)
        self.set_persona(name, picture)

    def set_persona(self, name: str, picture: bytes | None = None) -> None:
        self._name, self._picture = name, picture
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, render_avatar(self._name, self._picture, self.width(), self.devicePixelRatio()))


class ColourDot(QWidget):
    def __init__(self, token: str, size: int = 8) -> None:
        super().__init__()
        self._token = token
        self.setFixedSize(size, size)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            draw_box(painter, QRectF(self.rect()), self.width() / 2, self._token)
