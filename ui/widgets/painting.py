"""Drawing helpers for custom-painted widgets. Colours are given as theme token names."""

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QFont, QPainter, QPen

from ui.theme.theme import get_colour


def draw_box(painter: QPainter, rect: QRectF, radius: float, fill: str = "", border: str = "", width: int = 1) -> None:
    """Draw a rounded rectangle whose border lies entirely inside `rect`."""
    inset = width / 2 if border else 0
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(QPen(get_colour(border), width) if border else QPen(Qt.PenStyle.NoPen))
    painter.setBrush(get_colour(fill) if fill else Qt.BrushStyle.NoBrush)
    painter.drawRoundedRect(rect.adjusted(inset, inset, -inset, -inset), radius, radius)


def draw_elided_text(painter: QPainter, rect: QRectF, text: str, token: str, font: QFont) -> None:
    """Draw `text` on one line, elided with "…" to the width of `rect`."""
    painter.setFont(font)
    painter.setPen(get_colour(token))
    line = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, int(rect.width()))
    painter.drawText(rect, Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextSingleLine, line)
