from PySide6.QtWidgets import QLineEdit, QListWidget

from tests.support.polling import wait_until
from tests.ui.driver import click_button, find_visible, press_keys, show_widget, type_text, wait_for_dialog
from ui.settings.pane import SettingsPane


async def choose_file(root, button, path):
    await click_button(root, button)
    file_dialog = await wait_for_dialog(root)
    name = file_dialog.findChild(QLineEdit, "fileNameEdit")
    name.setText(str(path))
    press_keys(name, "Return")
    await wait_until(lambda: not find_visible(root.window(), type(file_dialog)))


def open_page(context, title):
    pane = show_widget(context, SettingsPane(context))
    pages = pane.findChild(QListWidget)
    for _ in range(pages.count()):
        if pages.currentItem().text() == title:
            return pane
        press_keys(pages, "Down")
    raise AssertionError(f"no settings page has the title {title}")


def submit_text(field, text):
    field.selectAll()
    press_keys(field, "Backspace")
    type_text(field, text)
    press_keys(field, "Return")
