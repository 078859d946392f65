"""Desktop integration: the tray icon, notifications and autostart."""

import asyncio
import sys

from PySide6.QtCore import QObject, Qt
from PySide6.QtWidgets import QApplication, QMenu, QSystemTrayIcon

from companion.core.i18n import tr
from companion.core.settings.file import SettingsChanged
from companion.core.text import escape_for_prompt, truncate_text
from companion.core.types.proactive import ProactiveMessageSent
from ui.chat.pane import ChatPane
from ui.context import UiContext
from ui.proactive.autostart import set_autostart
from ui.shell.window import MainWindow
from ui.theme.theme import get_application
from ui.widgets.toast import announce_text


class TrayController(QObject):
    def __init__(self, context: UiContext, window: MainWindow) -> None:
        super().__init__(window)
        self._context = context
        self._window = window
        self._sender_id: int | None = None
        menu = QMenu(window)
        menu.addAction(tr("Open Companion"), window.bring_to_front)
        menu.addAction(tr("Quit"), window.quit)
        self.tray = QSystemTrayIcon(QApplication.windowIcon(), self)
        self.tray.setToolTip("Companion")
        self.tray.setContextMenu(menu)
        self.tray.activated.connect(self._on_activated)
        self.tray.messageClicked.connect(self._open_window)
        window.closed.connect(self.tray.hide)
        context.settings_changed.connect(self._on_settings_changed)
        context.subscribe(ProactiveMessageSent, lambda event: context.run(self._notify_user(event)), self)
        if sys.platform == "darwin":
            get_application().applicationStateChanged.connect(self._on_state_changed)
        self._apply_settings()

    def _apply_settings(self) -> None:
        settings = self._context.app.settings.current.speaking_first
        enabled = (settings.stay_in_tray or settings.notify) and QSystemTrayIcon.isSystemTrayAvailable()
        self.tray.setVisible(enabled)
        self._window.hides_on_close = enabled and settings.stay_in_tray

    def _on_settings_changed(self, change: SettingsChanged) -> None:
        self._apply_settings()
        enabled = change.after.speaking_first.start_at_login
        if enabled != change.before.speaking_first.start_at_login:
            self._context.run(asyncio.to_thread(set_autostart, enabled))

    async def _notify_user(self, event: ProactiveMessageSent) -> None:
        context = self._context
        name = (await context.app.personas.get_persona(event.persona_id)).name
        settings = context.app.settings.current.speaking_first
        if self._window.isActiveWindow():
            summary = tr("{name} wrote: {text}").format(name=name, text=truncate_text(event.text, 120))
            # If the message is already visible, a toast would cover it.
            if any(chat.is_showing_latest(event.persona_id) for chat in self._window.findChildren(ChatPane)):
                announce_text(self._window, summary)
            else:
                context.show_toast(summary)
            return
        QApplication.alert(self._window)
        if settings.notify:
            self._sender_id = event.persona_id
            title, text = ("Companion", tr("You have a new message.")) if settings.hide_text else (name, event.text)
            # Linux notification servers interpret markup.
            title, text = escape_for_prompt(title), escape_for_prompt(truncate_text(text, 200))
            self.tray.showMessage(title, text, self.tray.icon())

    def _on_activated(self, reason: QSystemTrayIcon.ActivationReason) -> None:
        if reason is QSystemTrayIcon.ActivationReason.Trigger:
            self._open_window()

    def _on_state_changed(self, state: Qt.ApplicationState) -> None:
        """Show the window on activation: on macOS, clicking the icon activates the app instead of launching it."""
        if state is Qt.ApplicationState.ApplicationActive and self._window.isHidden():
            self._open_window()

    def _open_window(self) -> None:
        self._window.bring_to_front()
        sender_id, self._sender_id = self._sender_id, None
        if sender_id:
            self._context.run(self._context.switch_persona(sender_id))
            self._context.show_pane("chat")
