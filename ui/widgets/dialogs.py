"""Awaitable dialogs. `exec()` and Qt's static dialogs start a nested event loop, which blocks every task."""

import asyncio
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence, QShortcut, QTextCursor
from PySide6.QtWidgets import QDialog, QFileDialog, QLineEdit, QPlainTextEdit, QWidget
from shiboken6 import isValid

from companion.core.i18n import tr
from ui.widgets.buttons import Button
from ui.widgets.layout import LayoutItem, make_column, make_row
from ui.widgets.text import Label


class StandardDialog(QDialog):
    """A dialog with a heading, a `body` column and a `buttons` row. Without `action`, its only button is Close."""

    def __init__(self, parent: QWidget, title: str, *items: LayoutItem, action: str = "", danger: bool = False) -> None:
        super().__init__(parent.window())
        self.setWindowTitle(title)
        self.setMinimumWidth(440)
        self.heading = Label(title, "heading", wrap=True)
        self.body = make_column(*items, spacing=12)
        self.cancel_button = Button(tr("Cancel") if action else tr("Close"), self.reject)
        self.action_button = Button(action, self.accept, "danger" if danger else "primary")
        self.buttons = make_row(None, self.cancel_button, self.action_button)
        layout = make_column(self.heading, self.body, 4, self.buttons, spacing=12, margins=24)
        layout.setStretch(1, 1)
        self.setLayout(layout)
        self.action_button.setVisible(bool(action))
        self.action_button.setDefault(bool(action) and not danger)


async def run_dialog(dialog: QDialog) -> bool:
    """Return whether `dialog` was accepted. Read its fields before the next `await`, which deletes it."""
    future = asyncio.get_running_loop().create_future()

    def on_finished(result: int) -> None:
        if not future.done():
            future.set_result(result)

    dialog.finished.connect(on_finished)
    dialog.open()
    try:
        return bool(await future)
    finally:
        if isValid(dialog):
            dialog.hide()
            dialog.deleteLater()


async def confirm_action(parent: QWidget, title: str, text: str, action: str, *, danger: bool = True) -> bool:
    return await run_dialog(StandardDialog(parent, title, Label(text, wrap=True), action=action, danger=danger))


async def show_info(parent: QWidget, title: str, text: str) -> None:
    await run_dialog(StandardDialog(parent, title, Label(text, wrap=True, selectable=True)))


async def show_text(parent: QWidget, title: str, text: str) -> None:
    """Show `text` of any length in a scrollable, read-only dialog."""
    viewer = QPlainTextEdit(text, readOnly=True)
    viewer.setAccessibleName(title)
    dialog = StandardDialog(parent, title, viewer)
    dialog.resize(parent.window().size() * 0.8)
    await run_dialog(dialog)


async def ask_text(parent: QWidget, title: str, action: str, text: str = "", *, multiline: bool = False) -> str | None:
    """Prompt for text. Return None if the user cancels or leaves the field empty."""
    field = QPlainTextEdit(text, tabChangesFocus=True) if multiline else QLineEdit(text)
    field.setAccessibleName(title)
    dialog = StandardDialog(parent, title, field, action=action)
    QShortcut(QKeySequence("Ctrl+Return"), dialog).activated.connect(dialog.accept)
    if isinstance(field, QPlainTextEdit):
        field.moveCursor(QTextCursor.MoveOperation.End)
    field.setFocus(Qt.FocusReason.OtherFocusReason)
    if not await run_dialog(dialog):
        return None
    return (field.text() if isinstance(field, QLineEdit) else field.toPlainText()).strip() or None


async def pick_files(parent: QWidget, title: str, filters: str = "", *, multiple: bool = True) -> list[Path]:
    """Prompt for existing files. `filters` uses Qt's syntax: "Pictures (*.png *.jpg);;All files (*)"."""
    dialog = QFileDialog(parent.window(), title, filter=filters)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFiles if multiple else QFileDialog.FileMode.ExistingFile)
    return await _run_file_dialog(dialog)


async def pick_directory(parent: QWidget, title: str) -> Path | None:
    dialog = QFileDialog(parent.window(), title)
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    return next(iter(await _run_file_dialog(dialog)), None)


async def pick_save_path(parent: QWidget, title: str, name: str, filters: str = "") -> Path | None:
    dialog = QFileDialog(parent.window(), title, filter=filters)
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(Path(name).suffix)
    dialog.selectFile(name)
    return next(iter(await _run_file_dialog(dialog)), None)


async def _run_file_dialog(dialog: QFileDialog) -> list[Path]:
    return [Path(name) for name in dialog.selectedFiles()] if await run_dialog(dialog) else []
