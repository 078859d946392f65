"""Renders the SVG icons in resources/icons in the theme's colours, at any scale."""

from functools import cache

from PySide6.QtCore import QRect, QRectF, QSize, Qt
from PySide6.QtGui import QIcon, QIconEngine, QPainter, QPixmap
from PySide6.QtSvg import QSvgRenderer

from ui.theme.theme import RESOURCES, get_colour


@cache
def get_icon(name: str, token: str = "dim") -> QIcon:
    return QIcon(_SvgIconEngine(name, token))


@cache
def _load_svg(name: str, colour: str) -> QSvgRenderer:
    source = (RESOURCES / "icons" / f"{name}.svg").read_text("utf-8")
    return QSvgRenderer(source.replace("currentColor", colour).encode())


class _SvgIconEngine(QIconEngine):
    def __init__(self, name: str, token: str) -> None:
        super().__init__()
        self._name = name
        self._token = token

    def paint(self, painter: QPainter, rect: QRect, mode: QIcon.Mode, state: QIcon.State) -> None:
        colour = get_colour("edge" if mode == QIcon.Mode.Disabled else self._token)
        length = min(rect.width(), rect.height())
        _load_svg(self._name, colour.name()).render(painter, QRectF(rect.x(), rect.y(), length, length))

    def pixmap(self, size: QSize, mode: QIcon.Mode, state: QIcon.State) -> QPixmap:
        pixmap = QPixmap(size)
        pixmap.fill(Qt.GlobalColor.transparent)
        with QPainter(pixmap) as painter:
            self.paint(painter, pixmap.rect(), mode, state)
        return pixmap

    def clone(self) -> QIconEngine:
        return _SvgIconEngine(self._name, self._token)
