"""The menu bar, which also defines every window-wide keyboard shortcut."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version

from PySide6.QtCore import QUrl
from PySide6.QtGui import QAction, QDesktopServices, QKeySequence
from PySide6.QtWidgets import QApplication, QFormLayout, QLineEdit, QPlainTextEdit, QTextEdit

from companion.core.events import UndoChanged
from companion.core.i18n import tr
from ui.chat.pane import ChatPane
from ui.context import UiContext
from ui.importing.dialog import open_export_dialog, open_import_dialog, open_imported_chats
from ui.shell.rail import PANE_TITLES
from ui.shell.window import MainWindow
from ui.widgets.dialogs import StandardDialog, run_dialog, show_info
from ui.widgets.layout import make_scroll_area
from ui.widgets.menus import add_action
from ui.widgets.text import Label, escape_mnemonics

Key = QKeySequence.StandardKey
PANE_SHORTCUTS = {
    "Return": tr("Send"),
    "Shift+Return": tr("New line"),
    "Esc": tr("Close the side panel, or stop the reply"),
    "Up": tr("From an empty message box, go through the messages"),
    "Space": tr("All that can be done with the chosen message"),
    "Del": tr("Delete the chosen message, or move memories to the trash"),
    "Ctrl+Left": tr("In Tiers, move memories to a warmer tier"),
    "Ctrl+Right": tr("In Tiers, move memories to a colder tier"),
}


class MenuController:
    def __init__(self, context: UiContext, window: MainWindow, show_chat: Callable[[], ChatPane]) -> None:
        """`show_chat` shows the chat pane and returns it."""
        self._context = context
        self._window = window
        self._show_chat = show_chat
        self._persona_actions: list[QAction] = []
        self._build_file_menu()
        self._build_edit_menu()
        self._build_view_menu()
        self._build_chat_menu()
        self._build_help_menu()
        context.subscribe(UndoChanged, self._update_undo_labels)
        self._update_undo_labels(context.app.undo_state)

    def set_has_persona(self, has_persona: bool) -> None:
        for item in self._persona_actions:
            item.setEnabled(has_persona)

    def _build_file_menu(self) -> None:
        context, menu = self._context, self._window.file_menu
        add_action(menu, tr("&Import…"), lambda: open_import_dialog(context), "Ctrl+O")
        self._persona_actions += [
            add_action(menu, tr("Imported &chats…"), lambda: open_imported_chats(context)),
            add_action(menu, tr("&Export…"), lambda: open_export_dialog(context)),
        ]
        menu.addSeparator()
        settings = add_action(menu, tr("&Settings…"), lambda: context.show_pane("settings"), "Ctrl+,")
        settings.setMenuRole(QAction.MenuRole.PreferencesRole)
        self._persona_actions.append(settings)
        menu.addSeparator()
        add_action(menu, tr("&Quit"), self._window.quit, "Ctrl+Q").setMenuRole(QAction.MenuRole.QuitRole)

    def _build_edit_menu(self) -> None:
        context, menu = self._context, self._window.edit_menu
        self._undo = add_action(menu, "", lambda: context.run(context.undo()), Key.Undo)
        self._redo = add_action(menu, "", lambda: context.run(context.redo()), Key.Redo)
        menu.addSeparator()
        add_action(menu, tr("Cu&t"), partial(_call_focused_field, "cut"))
        add_action(menu, tr("&Copy"), partial(_call_focused_field, "copy"))
        add_action(menu, tr("&Paste"), partial(_call_focused_field, "paste"))
        menu.addSeparator()
        self._persona_actions.append(add_action(menu, tr("&Find"), self._focus_search, "Ctrl+F"))

    def _build_view_menu(self) -> None:
        menu = self._window.view_menu
        for number, (name, title) in enumerate(PANE_TITLES.items(), 1):
            item = add_action(menu, title, partial(self._context.show_pane, name), f"Ctrl+{number}")
            item.setMenuRole(QAction.MenuRole.NoRole)
            self._persona_actions.append(item)
        menu.addSeparator()
        switch_action = add_action(menu, tr("Switch &persona"), self._window.rail.switcher.click, "Ctrl+K")
        self._persona_actions.append(switch_action)

    def _build_chat_menu(self) -> None:
        menu, chat = self._window.chat_menu, self._show_chat
        self._persona_actions += [
            add_action(menu, tr("&Stop the reply"), lambda: chat().stop_reply(), "Ctrl+."),
            add_action(menu, tr("&Regenerate the last reply"), lambda: chat().run_last_action("regenerate"), "Ctrl+R"),
            add_action(menu, tr("&Edit your last message"), lambda: chat().run_last_action("edit"), "Ctrl+E"),
            add_action(menu, tr("&Why this reply"), lambda: chat().run_last_action("why"), "Ctrl+Shift+Y"),
            menu.addSeparator(),
            add_action(menu, tr("&Talk"), lambda: chat().composer.microphone.click(), "Ctrl+Shift+M"),
            add_action(menu, tr("Talk &hands-free"), lambda: chat().header.voice.click(), "Ctrl+Shift+H"),
            add_action(menu, tr("Speak the &last message"), lambda: chat().run_last_action("speak"), "Ctrl+Shift+L"),
            menu.addSeparator(),
            add_action(menu, tr("&Off the record"), lambda: chat().header.off_record.click(), "Ctrl+Shift+N"),
        ]

    def _build_help_menu(self) -> None:
        context, menu = self._context, self._window.help_menu
        logs = QUrl.fromLocalFile(context.app.paths.logs)
        add_action(menu, tr("&Keyboard shortcuts"), lambda: context.run(self._show_shortcuts()), "Ctrl+/")
        add_action(menu, tr("Open the &log folder"), lambda: QDesktopServices.openUrl(logs))
        about_action = add_action(menu, tr("&About Companion"), lambda: context.run(self._show_about()))
        about_action.setMenuRole(QAction.MenuRole.AboutRole)

    def _update_undo_labels(self, state: UndoChanged) -> None:
        for item, name, step in (
            (self._undo, tr("&Undo {step}"), state.undo),
            (self._redo, tr("&Redo {step}"), state.redo),
        ):
            item.setText(name.format(step=escape_mnemonics(step or "")).strip())
            item.setEnabled(step is not None)

    def _focus_search(self) -> None:
        """Call the current pane's `focus_search` method, or the chat pane's if it has none."""
        pane = self._window.stack.currentWidget()
        focus_search = getattr(pane, "focus_search", None) or self._show_chat().focus_search
        focus_search()

    async def _show_shortcuts(self) -> None:
        items = [item for item in self._window.menuBar().findChildren(QAction) if not item.shortcut().isEmpty()]
        shortcuts = [(QKeySequence(keys), text) for keys, text in PANE_SHORTCUTS.items()]
        table = QFormLayout(horizontalSpacing=24)
        for keys, text in shortcuts + [(item.shortcut(), item.iconText()) for item in items]:
            table.addRow(Label(keys.toString(QKeySequence.SequenceFormat.NativeText), "strong"), Label(text))
        dialog = StandardDialog(self._window, tr("Keyboard shortcuts"), make_scroll_area(table))
        dialog.resize(600, 520)
        await run_dialog(dialog)

    async def _show_about(self) -> None:
        text = tr(
            "A persona that remembers, and whose memory you can see and correct.\n\nIt keeps your data in {folder}"
        )
        title = tr("Companion {version}").format(version=version("companion-desktop"))
        await show_info(self._window, title, text.format(folder=self._context.app.paths.data))


def _call_focused_field(method_name: str) -> None:
    if isinstance(field := QApplication.focusWidget(), QLineEdit | QPlainTextEdit | QTextEdit):
        getattr(field, method_name)()
