import pytest
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication, QMainWindow

from ui.context import UiContext
from ui.shell.shell import WindowController
from ui.shell.window import MainWindow


@pytest.fixture(autouse=True)
def qt_loop(qapp):
    """Run every test in this package on the Qt event loop."""


def dispose_widget(widget):
    widget.hide()
    widget.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


@pytest.fixture
def bare_context(qapp, runner, app):
    """A `UiContext` with no persona, in a plain QMainWindow."""
    host = QMainWindow()
    host.resize(1204, 800)
    host.show()
    context = UiContext(app, host)
    yield context
    runner.run(context.close())
    dispose_widget(host)


@pytest.fixture
def context(qapp, runner, bare_context, robin_id):
    runner.run(bare_context.refresh_persona())
    return bare_context


@pytest.fixture
def open_window(qapp, runner, app):
    """A function that opens the real main window on the app's current data."""
    controllers = []

    async def create_window():
        window = MainWindow(app.paths)
        window.resize(1280, 800)
        window.show()
        window.activateWindow()
        window.shell = WindowController(app, window)
        window.context = window.shell.context
        controllers.append(window.shell)
        await window.shell.open()
        return window

    yield create_window
    for controller in controllers:
        runner.run(controller.close())
        dispose_widget(controller.context.window)


@pytest.fixture
def window(qapp, runner, robin_id, open_window):
    return runner.run(open_window())
