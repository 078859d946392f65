"""Drives the window with real mouse and key events, locating widgets by accessible name."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent, QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QDialog, QLabel, QMenu, QWidget

from tests.support.polling import wait_until
from ui.widgets.toast import Toast


def show_widget(context, pane):
    context.window.setCentralWidget(pane)
    pane.show()
    context.window.activateWindow()
    return pane


def find_visible(root, widget_type=QWidget):
    return [widget for widget in root.findChildren(widget_type) if widget.isVisible()]


def find_by_name(root, name, widget_type=QWidget):
    """Return the visible widgets in `root` whose accessible name or button text is `name`."""
    return [
        widget
        for widget in find_visible(root, widget_type)
        if name == widget.accessibleName()
        or (isinstance(widget, QAbstractButton) and name == widget.text().replace("&&", "&"))
    ]


async def wait_for_widget(root, name, widget_type=QWidget):
    return (
        await wait_until(lambda: [widget for widget in find_by_name(root, name, widget_type) if widget.isEnabled()], 10)
    )[-1]


async def click_button(root, name=None):
    """Wait for the button `name` in `root` and click it. Without `name`, click `root` itself."""
    target = root if name is None else await wait_for_widget(root, name, QAbstractButton)
    assert target.isVisible()
    assert target.isEnabled()
    QTest.mouseClick(target, Qt.MouseButton.LeftButton)


def type_text(widget, text):
    widget.setFocus()
    for character in text:
        if character.isascii():
            QTest.keyClicks(widget, character)
        else:
            QApplication.sendEvent(widget, QKeyEvent(QKeyEvent.Type.KeyPress, 0, Qt.KeyboardModifier(0), character))


def press_keys(widget, keys):
    """Send `keys`, such as "Return" or "Ctrl+F", to `widget`."""
    combination = QKeySequence(keys)[0]
    QTest.keyClick(widget, combination.key(), combination.keyboardModifiers())


def press_tab(root):
    """Press Tab and return the name of the newly focused widget."""
    press_keys(root.window().focusWidget(), "Tab")
    widget = root.window().focusWidget()
    return widget.accessibleName() or widget.text()


async def wait_for_dialog(root):
    return (await wait_until(lambda: find_visible(root.window(), QDialog), 10))[-1]


async def click_menu_item(text):
    """Click the item `text` in the open popup menu."""
    menu = await wait_until(QApplication.activePopupWidget, 10)
    assert isinstance(menu, QMenu)
    action = next(action for action in menu.actions() if action.iconText() == text.removesuffix("…"))
    QTest.mouseClick(menu, Qt.MouseButton.LeftButton, pos=menu.actionGeometry(action).center())
    # The offscreen platform has no window manager to restore the focus.
    if (owner := menu.parentWidget()) and not QApplication.activeModalWidget():
        owner.window().activateWindow()


def get_ui_text(root):
    """Return the text of all visible labels and buttons in `root`."""
    return "\n".join(
        widget.text() for widget_type in (QLabel, QAbstractButton) for widget in find_visible(root, widget_type)
    )


def get_toast_text(context):
    return "".join(toast.label.text() for toast in find_visible(context.window, Toast))
