"""The item delegate that paints a memory, entity or document as a card."""

from dataclasses import dataclass
from typing import Any

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QRectF, QSize
from PySide6.QtGui import QFont, QFontMetrics, QPainter, QTextLayout
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem, QWidget

from companion.core.types.tiers import USES_TO_PROMOTE
from ui.theme.theme import get_font
from ui.widgets.painting import draw_box, draw_elided_text

GAP = 6
HEADING_HEIGHT = 32
PIP_SPACING = 11
WIDE_CARD_WIDTH = 260


@dataclass(frozen=True)
class CardEntry:
    key: tuple[type, object]
    value: Any
    title: str
    detail: str
    tier: str = ""
    """The theme colour token of the dot, tag and progress pips."""
    dot: bool = True
    tag: str = ""
    pips: int | None = None
    group: str = ""
    """The heading shown above consecutive entries with the same group."""


class CardDelegate(QStyledItemDelegate):
    def __init__(self, parent: QWidget, entries: list[CardEntry], flat: bool) -> None:
        super().__init__(parent)
        self._entries = entries
        self._flat = flat
        self._line_height = QFontMetrics(get_font()).height() + 2
        self._height = 2 * self._line_height + (8 if flat else 22 + GAP)

    def get_heading(self, row: int) -> str:
        group = self._entries[row].group
        return "" if row and self._entries[row - 1].group == group else group

    def get_row_size(self, row: int) -> QSize:
        """Return the size hint of `row`. Items cache it, so that Qt's layout makes no Python call per row."""
        return QSize(0, self._height + HEADING_HEIGHT * bool(self.get_heading(row)))

    def paint(
        self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex
    ) -> None:
        card, entry = QRectF(option.rect).adjusted(0, 0, 0, 0 if self._flat else 2 - GAP), self._entries[index.row()]
        painter.save()
        if heading := self.get_heading(index.row()):
            heading_rect = QRectF(card.x(), card.y() + 8, card.width(), 18)
            draw_elided_text(painter, heading_rect, heading.upper(), "dim", get_font(11, 600))
            card.setTop(card.top() + HEADING_HEIGHT)
        self._paint_background(painter, card, option.state)
        if card.width() > WIDE_CARD_WIDTH or self._flat:
            self._paint_entry(painter, card, entry)
        else:
            _paint_narrow_entry(painter, card.adjusted(10, 6, -8, -6), entry)
        painter.restore()

    def _paint_background(self, painter: QPainter, card: QRectF, state: QStyle.StateFlag) -> None:
        selected, focused = QStyle.StateFlag.State_Selected in state, QStyle.StateFlag.State_HasFocus in state
        hovered = QStyle.StateFlag.State_MouseOver in state
        if not self._flat or focused or hovered:
            border = "accent" if selected or focused else "edge" if hovered else "line"
            draw_box(painter, card, 10, "soft" if selected else "card", border, 2 if focused else 1)

    def _paint_entry(self, painter: QPainter, card: QRectF, entry: CardEntry) -> None:
        inset = 9 if self._flat else 15
        top = card.center().y() - self._line_height
        title_rect = QRectF(card.x() + inset, top, card.width() - 2 * inset, self._line_height)
        if entry.dot:
            draw_box(painter, QRectF(title_rect.x(), title_rect.center().y() - 4, 8, 8), 4, entry.tier or "edge")
            title_rect.setLeft(title_rect.left() + 18)
        detail_rect = title_rect.translated(0, self._line_height)
        if entry.tag:
            width = QFontMetrics(get_font(12, 500)).horizontalAdvance(entry.tag) + 1
            tag = QRectF(title_rect.right() - width, title_rect.y(), width, self._line_height)
            colour = f"{entry.tier}_text" if entry.tier else "accent_text"
            draw_elided_text(painter, tag, entry.tag, colour, get_font(12, 500))
            title_rect.setRight(tag.left() - 12)
        if entry.pips is not None:
            detail_rect.setRight(detail_rect.right() - USES_TO_PROMOTE * PIP_SPACING)
            for pip in range(USES_TO_PROMOTE):
                rect = QRectF(detail_rect.right() + 4 + pip * PIP_SPACING, detail_rect.center().y() - 3.5, 7, 7)
                draw_box(painter, rect, 3.5, entry.tier if pip < entry.pips else "line")
        draw_elided_text(painter, title_rect, entry.title, "text", get_font(13) if self._flat else get_font(14, 500))
        draw_elided_text(painter, detail_rect, entry.detail, "dim", get_font(12))


def _paint_narrow_entry(painter: QPainter, rect: QRectF, entry: CardEntry) -> None:
    """Paint `entry` in smaller fonts, so that a two-line title fits the same card height."""
    title_font, height = get_font(13, 500), rect.height() / 3
    lines = [(text, "text", title_font) for text in split_first_line(entry.title, title_font, rect.width())]
    top = rect.center().y() - (len(lines) + 1) * height / 2
    for index, line in enumerate([*lines, (entry.detail, "dim", get_font(11))]):
        draw_elided_text(painter, QRectF(rect.x(), top + index * height, rect.width(), height), *line)


def split_first_line(text: str, title_font: QFont, width: float) -> list[str]:
    """Split `text` into the part that fits `width` and the remainder, if any."""
    layout = QTextLayout(text, title_font)
    layout.beginLayout()
    first_line = layout.createLine()
    first_line.setLineWidth(width)
    layout.endLayout()
    # QTextLine.textLength() counts UTF-16 code units.
    head = text.encode("utf-16-le")[: 2 * first_line.textLength()].decode("utf-16-le")
    return [line.strip() for line in (head, text.removeprefix(head)) if line]
