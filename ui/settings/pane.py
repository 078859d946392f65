"""The settings pane, which builds each page when it is first opened."""

from PySide6.QtWidgets import QListWidget, QStackedWidget, QWidget

from companion.core.i18n import tr
from ui.context import UiContext
from ui.settings.pages import list_pages
from ui.theme.theme import get_font
from ui.widgets.layout import make_column, make_row, make_scroll_area
from ui.widgets.text import Label

LIST_WIDTH = 148
PAGE_WIDTH = 720


class SettingsPane(QWidget):
    def __init__(self, context: UiContext) -> None:
        super().__init__()
        self._context = context
        self._pages = list_pages()
        self._widgets: dict[int, QWidget] = {}
        self._stack = QStackedWidget()
        self._list = QListWidget()
        self._list.setAccessibleName(tr("Pages of settings"))
        self._list.setProperty("look", "bare")
        self._list.setFont(get_font(14, 500))
        self._list.setSpacing(2)
        self._list.setFixedWidth(LIST_WIDTH)
        self._list.addItems([page.title for page in self._pages])
        self._list.currentRowChanged.connect(self._show_page)
        title = make_row(Label(tr("Settings"), "title"), margins=(8, 0, 0, 0))
        sidebar = make_column(title, self._list, spacing=16, margins=(20, 20, 0, 20))
        self.setLayout(make_row(sidebar, self._stack, spacing=0))
        self.setFocusProxy(self._list)

    def setVisible(self, visible: bool) -> None:
        if visible and not self._widgets:
            self._list.setCurrentRow(0)
        super().setVisible(visible)

    def _show_page(self, index: int) -> None:
        if index not in self._widgets:
            page, body = self._pages[index], make_column(spacing=24)
            content = QWidget()
            content.setMaximumWidth(PAGE_WIDTH)
            content.setLayout(body)
            box = make_row(content, None, spacing=0, margins=24)
            box.setStretch(0, 100)
            self._widgets[index] = make_scroll_area(box)
            self._stack.addWidget(self._widgets[index])
            # Populate last, because Qt restyles every descendant whenever a widget is reparented.
            heading = Label(page.title, "heading")
            body.addLayout(make_column(heading, *page.build_content(self._context), None, spacing=24))
        self._stack.setCurrentWidget(self._widgets[index])
