"""A stacked bar chart with one bar per day, ending today."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from companion.core.i18n import tr
from ui.theme.theme import get_colour, get_font
from ui.widgets.formatting import format_short_date
from ui.widgets.painting import draw_box
from ui.widgets.text import escape_tooltip

MIN_SLOTS = 30
AXIS_HEIGHT = 20
MIN_HEIGHT = 3
"""The minimum segment height in pixels, so that small amounts stay visible."""


class ChartBar(NamedTuple):
    day: date
    amounts: Mapping[str, int]
    """Segment values by colour token, bottom segment first."""
    tooltip: str

    @property
    def total(self) -> int:
        return sum(self.amounts.values())


class BarChart(QWidget):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.bars: Sequence[ChartBar] = ()
        self._peak_label = ""
        self.setAccessibleName(name)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMouseTracking(True)

    def show_bars(self, bars: Sequence[ChartBar], peak_label: str) -> None:
        """Show `bars`, oldest first, with `peak_label` above the level of the tallest."""
        self.bars, self._peak_label = bars, peak_label
        self.setAccessibleDescription(f"{bars[0].tooltip} {bars[-1].tooltip}")
        self.update()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        offset = int((self.width() - event.position().x()) * self._slot_count / self.width())
        self.setToolTip(escape_tooltip(self.bars[-1 - offset].tooltip) if 0 <= offset < len(self.bars) else "")

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self.bars:
            return
        baseline, step = self.height() - AXIS_HEIGHT, self.width() / self._slot_count
        scale = (baseline - AXIS_HEIGHT - 4) / max(1, *(bar.total for bar in self.bars))
        with QPainter(self) as painter:
            for level in (AXIS_HEIGHT, baseline):
                painter.fillRect(0, level, self.width(), 1, get_colour("line"))
            for offset, bar in enumerate(reversed(self.bars), 1):
                left, top = self.width() - (offset - 0.25) * step, float(baseline)
                for token in filter(bar.amounts.get, bar.amounts):
                    top -= (height := max(MIN_HEIGHT, bar.amounts[token] * scale))
                    draw_box(painter, QRectF(left, top, step * 0.75, height - 1), min(2, step / 6), token)
            painter.setPen(get_colour("dim"))
            painter.setFont(get_font(12))
            align, first = Qt.AlignmentFlag, self.bars[-1].day - timedelta(days=self._slot_count - 1)
            painter.drawText(self.rect(), align.AlignTop, self._peak_label)
            painter.drawText(self.rect(), align.AlignBottom, format_short_date(first))
            painter.drawText(self.rect(), align.AlignBottom | align.AlignRight, tr("Today"))

    @property
    def _slot_count(self) -> int:
        return max(len(self.bars), MIN_SLOTS)
