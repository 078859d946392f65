"""Helpers for non-blocking menus."""

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu, QWidget

from ui.widgets.buttons import ClickHandler


def make_popup_menu(parent: QWidget) -> QMenu:
    """Return a single-use menu that deletes itself when hidden. Add actions, then call `popup`."""
    menu = QMenu(parent)
    menu.aboutToHide.connect(menu.deleteLater)
    return menu


def add_action(
    menu: QMenu, text: str, on_click: ClickHandler, shortcut: str | QKeySequence.StandardKey = ""
) -> QAction:
    action = menu.addAction(text)
    action.setShortcuts([QKeySequence(shortcut)] if isinstance(shortcut, str) else QKeySequence.keyBindings(shortcut))
    action.triggered.connect(lambda: on_click())
    return action
