"""Read-only dialogs for a document, or a page with each line's evidence. Text is never parsed as markup."""

from PySide6.QtCore import QUrl
from PySide6.QtGui import QTextBlockFormat, QTextCharFormat, QTextCursor
from PySide6.QtWidgets import QPlainTextEdit, QTextBrowser

from companion.core.i18n import tr
from companion.core.text import truncate_text
from companion.core.types.memories import Memory
from companion.core.types.workspace import LineSupport
from ui.context import UiContext
from ui.memory.formatting import format_title
from ui.memory.widgets import set_accessible_name
from ui.theme.theme import get_colour, get_font
from ui.widgets.dialogs import StandardDialog, run_dialog
from ui.widgets.text import Label

MAX_CHARACTERS = 60_000
"""Laying out a longer text would block the UI thread."""


async def show_document(context: UiContext, source_id: int, name: str, passage: str = "") -> None:
    text = await context.app.workspace.get_source_text(source_id)
    start = max(0, text.find(passage) - MAX_CHARACTERS // 2)
    excerpt = text[start : start + MAX_CHARACTERS]
    viewer = set_accessible_name(QPlainTextEdit(excerpt, readOnly=True, tabChangesFocus=True), name)
    dialog = StandardDialog(context.window, name, viewer)
    if len(excerpt) < len(text):
        dialog.body.addWidget(Label(tr("This is part of a long document. All of it is searched."), "dim", wrap=True))
    dialog.resize(context.window.size() * 0.8)
    viewer.setFocus()
    viewer.find(passage.strip().partition("\n")[0])
    await run_dialog(dialog)


async def show_page(context: UiContext, page: Memory) -> None:
    lines = await context.app.workspace.list_page_lines(page.id)
    viewer = set_accessible_name(QTextBrowser(openLinks=False), format_title(page))
    viewer.document().setDocumentMargin(12)
    cursor, supports = QTextCursor(viewer.document()), list[LineSupport]()
    heading, body = _build_char_format(16, 600, "text"), _build_char_format(14, 400, "text")
    small = _build_char_format(12, 400, "dim")
    line_format, source_format = QTextBlockFormat(), QTextBlockFormat()
    line_format.setTopMargin(10)
    source_format.setLeftMargin(16)
    cursor.beginEditBlock()
    for line in (line for line in lines if line.text.strip()):
        if cursor.position():
            cursor.insertBlock(line_format)
        if line.text.startswith("#"):
            cursor.insertText(line.text.lstrip("# "), heading)
            continue
        cursor.insertText(f"• {line.text[2:]}" if line.text.startswith(("- ", "* ")) else line.text, body)
        if not line.supports:
            cursor.insertBlock(source_format)
            cursor.insertText(tr("Written or kept by you"), small)
        for support in line.supports:
            anchor = _build_char_format(12, 400, "accent_text")
            anchor.setAnchor(True)
            anchor.setAnchorHref(str(len(supports)))
            supports.append(support)
            cursor.insertBlock(source_format)
            cursor.insertText(support.source_name or tr("A memory"), anchor)
            cursor.insertText(tr(": “{text}”").format(text=truncate_text(support.quote, 160)), small)
    cursor.endEditBlock()
    viewer.moveCursor(QTextCursor.MoveOperation.Start)
    dialog = StandardDialog(context.window, format_title(page), viewer)

    def open_link(anchor: QUrl) -> None:
        support = supports[int(anchor.toString())]
        if support.source_id:
            context.run(show_document(context, support.source_id, support.source_name, support.quote))
        elif support.memory_id:
            dialog.reject()
            context.show_memory(support.memory_id)

    viewer.anchorClicked.connect(open_link)
    dialog.resize(context.window.size() * 0.8)
    await run_dialog(dialog)


def _build_char_format(pixel_size: int, weight: int, token: str) -> QTextCharFormat:
    style = QTextCharFormat()
    style.setFont(get_font(pixel_size, weight))
    style.setForeground(get_colour(token))
    return style
