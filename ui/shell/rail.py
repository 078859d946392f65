"""The navigation rail: the persona switcher and one tab per pane."""

from PySide6.QtCore import QRect, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QFrame, QWidget

from companion.core.i18n import tr, trn
from ui.theme.icons import get_icon
from ui.theme.theme import get_colour, get_font
from ui.widgets.avatar import Avatar
from ui.widgets.buttons import Button
from ui.widgets.layout import make_column, make_row
from ui.widgets.painting import draw_box
from ui.widgets.text import escape_tooltip

PANE_TITLES = {
    "chat": tr("Chat"),
    "persona": tr("Persona"),
    "memory": tr("Memory"),
    "tiers": tr("Tiers"),
    "settings": tr("Settings"),
    "profile": tr("About you"),
}


class NavigationRail(QFrame):
    pane_selected = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.setProperty("look", "side")
        self.switcher = _PersonaSwitcher()
        names = sorted(PANE_TITLES, key=lambda name: name == "settings")
        self._tabs = {name: _NavigationTab(name, PANE_TITLES[name]) for name in names}
        for name, tab in self._tabs.items():
            tab.clicked.connect(lambda _, name=name: self.pane_selected.emit(name))
        self._chat_badge, self._switcher_badge = _UnreadBadge(self._tabs["chat"]), _UnreadBadge(self.switcher)
        *panes, settings = self._tabs.values()
        self.setLayout(make_column(self.switcher, 4, *panes, None, settings, margins=(8, 12, 8, 12)))
        self.setFixedWidth(self.sizeHint().width())
        self.select_tab("chat")

    def select_tab(self, name: str) -> None:
        self._tabs[name].setChecked(True)

    def set_unread_counts(self, current_count: int, other_count: int) -> None:
        """Show the unread messages of the current persona on the chat tab, and of the others on the switcher."""
        self._chat_badge.set_count(current_count)
        self._switcher_badge.set_count(other_count)


class _UnreadBadge(QWidget):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self._button = parent
        self._count = 0
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setGeometry(parent.sizeHint().width() // 2 + 6, 2, 18, 18)
        self.hide()

    def set_count(self, count: int) -> None:
        self._count = count
        description = trn("{count} unread message", "{count} unread messages", count).format(count=count)
        self._button.setAccessibleDescription(description if count else "")
        self.setVisible(count > 0)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            draw_box(painter, QRectF(self.rect()), 9, "accent")
            painter.setPen(get_colour("on_accent"))
            painter.setFont(get_font(11, 600))
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, str(self._count) if self._count < 10 else "9+")


class _PersonaSwitcher(Button):
    def __init__(self) -> None:
        super().__init__("")
        self.setAccessibleName(tr("Switch persona"))
        self.setToolTip(escape_tooltip(tr("Switch persona")))
        self.avatar = Avatar(40)
        self.setLayout(make_row(self.avatar))

    def sizeHint(self) -> QSize:
        return QSize(60, 52)

    def paintEvent(self, event: QPaintEvent) -> None:
        self.paint_focus_ring(10)


class _NavigationTab(Button):
    def __init__(self, name: str, title: str) -> None:
        super().__init__(title)
        self._name = name
        self.setFont(get_font(11, 500))
        self.setCheckable(True)
        self.setAutoExclusive(True)

    def sizeHint(self) -> QSize:
        text = self.fontMetrics().size(0, self.text())
        return QSize(max(60, text.width() + 8), 44 + text.height())

    def paintEvent(self, event: QPaintEvent) -> None:
        token = "accent_text" if self.isChecked() else "text" if self.underMouse() else "dim"
        with QPainter(self) as painter:
            draw_box(painter, QRectF(self.rect()), 10, "soft" if self.isChecked() else "")
            get_icon(self._name, token).paint(painter, QRect(self.width() // 2 - 12, 8, 24, 24))
            painter.setPen(get_colour(token))
            painter.drawText(self.rect().adjusted(0, 36, 0, 0), Qt.AlignmentFlag.AlignHCenter, self.text())
        self.paint_focus_ring(10)
