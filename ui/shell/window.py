"""The main window, which can be painted before the runtime is imported."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from PySide6.QtCore import QByteArray, QMimeData, QSettings, QSize, Qt, Signal
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QPaintEvent
from PySide6.QtWidgets import QGridLayout, QMainWindow, QStackedWidget, QWidget

from companion.core.i18n import tr
from companion.core.paths import AppPaths
from ui.shell.rail import NavigationRail
from ui.theme.theme import get_application, get_theme
from ui.widgets.buttons import Button
from ui.widgets.layout import EmptyState, make_row


class MainWindow(QMainWindow):
    closed = Signal()
    files_dropped = Signal(list)

    def __init__(self, paths: AppPaths) -> None:
        # Stored outside the database and the settings file, because it is needed before either can be read.
        state = QSettings(str(paths.config / "window.ini"), QSettings.Format.IniFormat)
        get_theme().set_mode(str(state.value("theme", "system")))
        super().__init__()
        self._paths = paths
        self._state = state
        self.hides_on_close = False
        self.can_quit: Callable[[], bool] = lambda: True
        self.painted = asyncio.Event()
        self.quitting = asyncio.Event()
        self.rail = NavigationRail()
        self.stack = QStackedWidget()
        self.stack.addWidget(QWidget())
        body = QWidget()
        self._layers = QGridLayout()
        self._layers.addWidget(self.stack, 0, 0)
        body.setLayout(make_row(self.rail, self._layers, spacing=0))
        self.setCentralWidget(body)
        self.file_menu, self.edit_menu, self.view_menu, self.chat_menu, self.help_menu = (
            self.menuBar().addMenu(title) for title in (tr("&File"), tr("&Edit"), tr("&View"), tr("&Chat"), tr("&Help"))
        )
        self.setWindowTitle("Companion")
        self.setMinimumSize(760, 520)
        geometry = state.value("geometry")
        if not (isinstance(geometry, QByteArray) and self.restoreGeometry(geometry)):
            self.resize(QSize(1280, 800).boundedTo(self.screen().availableSize() * 0.95))

    def show_persona(self, name: str, avatar: bytes | None) -> None:
        self.rail.switcher.avatar.set_persona(name, avatar)
        self.setWindowTitle(tr("{name} – Companion").format(name=name))

    def show_page(self, page: QWidget) -> None:
        if self.stack.indexOf(page) < 0:
            self.stack.addWidget(page)
        self.stack.setCurrentWidget(page)

    def show_overlay(self, page: QWidget) -> None:
        """Show `page` on top of the panes, which can then load hidden behind it."""
        page.setAutoFillBackground(True)
        self._layers.addWidget(page, 0, 0)
        page.show()
        page.setFocus()

    def remove_page(self, page: QWidget) -> None:
        self.stack.removeWidget(page)
        page.deleteLater()

    async def prompt_retry(self, cause: str, action: str = "", title: str = "") -> bool:
        """Show the startup error `cause`. Return True if the user clicks `action`, and False if they quit."""
        retry = asyncio.Event()
        buttons = Button(tr("Quit"), self.quit), Button(action or tr("Try again"), retry.set, "primary")
        page = EmptyState("warning", title or tr("Companion couldn't start"), cause, *buttons)
        self.rail.hide()
        self.show_page(page)
        tasks = [asyncio.ensure_future(event.wait()) for event in (retry, self.quitting)]
        _, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in pending:
            task.cancel()
        self.remove_page(page)
        return not self.quitting.is_set()

    @contextmanager
    def show_busy_page(self, title: str) -> Iterator[None]:
        self.show_page(page := EmptyState("again", title))
        try:
            yield
        finally:
            self.remove_page(page)

    def bring_to_front(self) -> None:
        self.setWindowState(self.windowState() & ~Qt.WindowState.WindowMinimized)
        self.show()
        self.raise_()
        self.activateWindow()

    def quit(self) -> None:
        if self.can_quit():
            self.quit_now()
        else:
            self.bring_to_front()

    def quit_now(self) -> None:
        self._save_and_hide()
        self.painted.set()
        self.quitting.set()
        self.closed.emit()

    def paintEvent(self, event: QPaintEvent) -> None:
        self.painted.set()

    def closeEvent(self, event: QCloseEvent) -> None:
        # Accepting would let Qt stop the event loop, which the runtime still needs for shutdown.
        event.ignore()
        if self.hides_on_close and not get_application().isSavingSession():
            self._save_and_hide()
        else:
            self.quit()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if _get_local_files(event.mimeData()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        self.files_dropped.emit(_get_local_files(event.mimeData()))

    def _save_and_hide(self) -> None:
        if self.isVisible() and self._paths.config.is_dir():
            self._state.setValue("geometry", self.saveGeometry())
            self._state.setValue("theme", str(get_theme().mode))
            self._state.sync()
        self.hide()


def _get_local_files(data: QMimeData) -> list[Path]:
    return [Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()]
