"""Startup and shutdown of the window. Slow imports are deferred until after the first paint."""

import asyncio
import hashlib
import importlib
import logging
import os
import signal
import sys
import threading
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QEvent, Signal
from PySide6.QtGui import QIcon
from PySide6.QtNetwork import QLocalServer, QLocalSocket
from PySide6.QtWidgets import QApplication

from companion.core.errors import CompanionError
from companion.core.garbage_collection import suspend_gc
from companion.core.i18n import tr
from companion.core.logs import start_logging
from companion.core.paths import AppPaths
from ui.shell.event_loop import QtEventLoop
from ui.shell.window import MainWindow
from ui.theme.theme import RESOURCES

if TYPE_CHECKING:
    from companion.runtime.app import Companion
    from ui.chat.preview import ChatPreviewPane

log = logging.getLogger(__name__)
QUIT_TIMEOUT_SECONDS = 1.8
GIL_SWITCH_SECONDS = 0.0005
"""Most Qt calls release the GIL, and by default a busy thread then holds it for 5 ms each time."""


class _QtApplication(QApplication):
    quit_requested = Signal()

    def event(self, event: QEvent) -> bool:
        """Intercept the system's Quit event (as from the Dock), which would otherwise only close or hide the window."""
        if event.type() == QEvent.Type.Quit:
            self.quit_requested.emit()
            return True
        return super().event(event)


def launch_window() -> int:
    application = _QtApplication(sys.argv)
    application.setApplicationName("Companion")
    application.setDesktopFileName("companion-desktop")
    application.setWindowIcon(QIcon(str(RESOURCES / "icons" / "app.svg")))
    application.setQuitOnLastWindowClosed(False)
    paths = AppPaths.from_environment()
    # Only one window may be open per data directory.
    if notify_running_instance(paths):
        return 0
    sys.setswitchinterval(GIL_SWITCH_SECONDS)
    window = MainWindow(paths)
    application.quit_requested.connect(window.quit)
    with asyncio.Runner(loop_factory=lambda: QtEventLoop(application)) as runner:
        # All data is saved and closed by then. Joining library threads and unloading modules would take seconds.
        os._exit(runner.run(_run_app(paths, window)))


def notify_running_instance(paths: AppPaths) -> bool:
    """Signal the instance running on `paths`, and return whether there is one."""
    if sys.platform == "win32":
        from ctypes import windll

        # Only the process that the user just started may let another (-1: any) take the foreground.
        windll.user32.AllowSetForegroundWindow(-1)
    socket = QLocalSocket()
    socket.connectToServer(_get_socket_name(paths))
    return socket.waitForConnected(500)


def start_instance_server(paths: AppPaths, window: MainWindow) -> QLocalServer:
    server = QLocalServer(window)
    server.setSocketOptions(QLocalServer.SocketOption.UserAccessOption)

    def on_connection() -> None:
        server.nextPendingConnection().deleteLater()
        window.bring_to_front()

    server.newConnection.connect(on_connection)
    # Remove a stale socket file left by a crash.
    QLocalServer.removeServer(_get_socket_name(paths))
    server.listen(_get_socket_name(paths))
    return server


def _get_socket_name(paths: AppPaths) -> str:
    return "companion-" + hashlib.sha256(os.fsencode(paths.data.resolve())).hexdigest()[:16]


async def _run_app(paths: AppPaths, window: MainWindow) -> int:
    if sys.platform != "win32":
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(signal_number, window.quit_now)
    server = start_instance_server(paths, window)
    window.closed.connect(server.close)
    window.closed.connect(_start_exit_timer)
    window.show()
    await window.painted.wait()
    preview = await _show_preview(paths, window)
    app = await _open_app(paths, window, preview)
    if app is None:
        return 1
    try:
        await _run_shell(app, window, preview)
    finally:
        await app.close()
    return 0


async def _show_preview(paths: AppPaths, window: MainWindow) -> "ChatPreviewPane | None":
    with suspend_gc():
        from companion.runtime.preview import load_chat_preview
        from ui.chat.preview import PREVIEW_MESSAGE_COUNT, ChatPreviewPane

    if not (chat_preview := await load_chat_preview(paths, PREVIEW_MESSAGE_COUNT)):
        return None
    window.show_persona(chat_preview.name, chat_preview.avatar)
    window.show_overlay(preview := ChatPreviewPane(chat_preview))
    window.repaint()
    return preview


async def _open_app(
    paths: AppPaths, window: MainWindow, preview: "ChatPreviewPane | None" = None
) -> "Companion | None":
    """Open the runtime, offering a retry or recovery on failure. Return None if the user quits instead."""
    recovery = None
    while True:
        try:
            if recovery:
                with window.show_busy_page(tr("Recovering…")):
                    summary = await recovery.recover_store()
                if not await window.prompt_retry(summary, tr("Continue"), tr("Recovered")):
                    return None
            paths.create_directories()
            start_logging(paths)
            with suspend_gc():
                await asyncio.to_thread(importlib.import_module, "ui.shell.shell")
            from companion.runtime.app import Companion

            return await Companion.open(paths)
        except (CompanionError, OSError) as error:
            from companion.runtime.recovery import RecoveryPlan

            recovery = await RecoveryPlan.from_error(error, paths)
            cause = str(recovery or error)
        except Exception:
            log.exception("Starting failed")
            recovery = None
            cause = tr("Something unexpected went wrong. The details are in {folder}.").format(folder=paths.logs)
        if preview:
            preview.hide()
        if not await window.prompt_retry(cause, recovery.action_label if recovery else ""):
            return None


async def _run_shell(app: "Companion", window: MainWindow, preview: "ChatPreviewPane | None") -> None:
    from ui.shell.shell import WindowController

    shell = WindowController(app, window)

    def report_exception(_: object, details: dict[str, Any]) -> None:
        shell.context.report_bug(details.get("exception") or RuntimeError())

    asyncio.get_running_loop().set_exception_handler(report_exception)
    sys.excepthook = lambda kind, error, trace: shell.context.report_bug(error)
    try:
        await asyncio.wait([shell.context.run(shell.open(preview))])
        app.start()
        shell.context.run(app.models.preload_model())
        await window.quitting.wait()
    finally:
        await shell.close()


def _start_exit_timer() -> None:
    """Force an exit after `QUIT_TIMEOUT_SECONDS`: native code cannot be interrupted, and every write is atomic."""

    def force_exit() -> None:
        log.warning("Shutdown timed out; exiting without waiting for background tasks")
        os._exit(0)

    timer = threading.Timer(QUIT_TIMEOUT_SECONDS, force_exit)
    timer.daemon = True
    timer.start()
