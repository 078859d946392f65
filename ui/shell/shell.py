"""Connects the main window to the runtime, and manages the visible pane and the current persona."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QWidget

from companion.core.i18n import tr
from companion.core.text import truncate_text
from companion.core.types.backups import StoreReplaced
from companion.runtime.app import Companion
from ui.chat.pane import ChatPane
from ui.chat.preview import ChatPreviewPane
from ui.context import UiContext
from ui.first_run.pane import FirstRunPane
from ui.importing.dialog import open_import_dialog
from ui.memory.erase_progress import show_erasure_progress
from ui.memory.pane import MemoryPane
from ui.persona.pane import PersonaPane
from ui.proactive.tray import TrayController
from ui.proactive.unread import UnreadCounter
from ui.profile.pane import ProfilePane
from ui.settings.pane import SettingsPane
from ui.shell.menus import MenuController
from ui.shell.window import MainWindow
from ui.tiers.pane import TiersPane
from ui.widgets.avatar import render_avatar
from ui.widgets.menus import add_action, make_popup_menu
from ui.widgets.text import escape_mnemonics

PANE_CLASSES: dict[str, Callable[[UiContext], QWidget]] = {
    "chat": ChatPane,
    "persona": PersonaPane,
    "memory": MemoryPane,
    "tiers": TiersPane,
    "settings": SettingsPane,
    "profile": ProfilePane,
}


class WindowController(QObject):
    def __init__(self, app: Companion, window: MainWindow) -> None:
        super().__init__(window)
        self.context = context = UiContext(app, window)
        self._window = window
        self._panes: dict[str, QWidget] = {}
        TrayController(context, window)
        show_erasure_progress(context, window)
        self._unread = UnreadCounter(context, window)
        self._menus = MenuController(context, window, self._show_chat)
        context.pane_requested.connect(self._show_pane)
        context.message_requested.connect(lambda message_id: context.run(self._show_chat().show_message(message_id)))
        context.memory_requested.connect(lambda memory_id: self._show_browser().show_memory(memory_id))
        context.entity_requested.connect(lambda entity_id: self._show_browser().show_entity(entity_id))
        context.persona_changed.connect(self._on_persona_changed)
        context.last_persona_deleted.connect(lambda: context.run(self._show_first_run()))
        context.subscribe(StoreReplaced, lambda _: context.run(self._on_store_replaced()))
        window.can_quit = self._can_quit
        window.files_dropped.connect(partial(open_import_dialog, context))
        window.rail.pane_selected.connect(self._show_pane)
        window.rail.switcher.clicked.connect(lambda: context.run(self._show_persona_menu()))

    async def open(self, preview: ChatPreviewPane | None = None) -> None:
        """Show the chat or the first-run wizard, and return once it has loaded. Deletes `preview`."""
        self._window.setAcceptDrops(True)
        try:
            await self.context.refresh_persona()
            if not self.context.has_persona:
                return await self._show_first_run()
            chat = self._show_chat()
            if preview:
                chat.composer.set_text(preview.composer.field.toPlainText())
            await chat.transcript.loaded.wait()
        finally:
            if preview:
                preview.deleteLater()

    async def close(self) -> None:
        await self._close_chat()
        await self.context.close()

    async def _on_store_replaced(self) -> None:
        await self._remove_panes()
        await self.context.refresh_persona()
        if self.context.has_persona:
            self._on_persona_changed()

    async def _remove_panes(self) -> None:
        await self._close_chat()
        while self._panes:
            self._window.remove_page(self._panes.popitem()[1])

    async def _show_first_run(self) -> None:
        await self._remove_panes()
        self._set_has_persona(False)
        self._window.setWindowTitle("Companion")
        first_run = FirstRunPane(self.context)
        first_run.finished.connect(lambda: self._window.remove_page(first_run))
        self._window.show_page(first_run)

    async def _close_chat(self) -> None:
        if isinstance(chat := self._panes.get("chat"), ChatPane):
            await chat.leave_chat()

    def _can_quit(self) -> bool:
        return not isinstance(chat := self._panes.get("chat"), ChatPane) or chat.drafts.can_quit()

    def _set_has_persona(self, has_persona: bool) -> None:
        self._window.rail.setVisible(has_persona)
        self._menus.set_has_persona(has_persona)

    def _show_pane(self, name: str) -> QWidget:
        if name not in self._panes:
            self._panes[name] = PANE_CLASSES[name](self.context)
        pane = self._panes[name]
        self._window.show_page(pane)
        self._window.rail.select_tab(name)
        if pane.focusProxy():
            pane.setFocus()
        return pane

    def _show_chat(self) -> ChatPane:
        pane = self._show_pane("chat")
        assert isinstance(pane, ChatPane)
        return pane

    def _show_browser(self) -> MemoryPane:
        pane = self._show_pane("memory")
        assert isinstance(pane, MemoryPane)
        return pane

    def _on_persona_changed(self) -> None:
        persona = self.context.persona
        self._window.show_persona(persona.name, persona.profile.avatar)
        # The first persona can come from the first run, a restored backup or an undone deletion.
        if not self._panes:
            self._set_has_persona(True)
            self._show_pane("chat")

    def _switch_persona(self, persona_id: int) -> None:
        self.context.run(self.context.switch_persona(persona_id))

    async def _show_persona_menu(self) -> None:
        context, switcher = self.context, self._window.rail.switcher
        personas = await context.app.personas.list_personas()
        menu = make_popup_menu(switcher)
        for persona in personas:
            name = escape_mnemonics(truncate_text(persona.name, 40))
            if count := self._unread.counts[persona.id]:
                name = tr("{name} ({count} unread)").format(name=name, count=count)
            item = add_action(menu, name, partial(self._switch_persona, persona.id))
            item.setIcon(QIcon(render_avatar(persona.name, persona.profile.avatar, 16, switcher.devicePixelRatio())))
            item.setIconVisibleInMenu(True)
            if persona.id == context.persona.id:
                menu.setDefaultAction(item)
        menu.addSeparator()
        add_action(menu, tr("Add or change personas…"), lambda: context.show_pane("persona"))
        menu.popup(switcher.mapToGlobal(switcher.rect().topRight()))
