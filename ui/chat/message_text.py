"""A selectable Markdown view of one message, sized to its content."""

import math
from collections.abc import Sequence

from PySide6.QtCore import QSize, Qt, QUrl
from PySide6.QtGui import QCursor, QDesktopServices, QKeyEvent, QKeySequence, QTextCursor
from PySide6.QtWidgets import QTextBrowser, QTextEdit, QToolTip, QWidget

from ui.chat import markdown
from ui.theme.theme import get_colour, get_font
from ui.widgets.text import escape_tooltip

MAX_RENDERED_CHARS = 16_000
"""Laying out more would block the event loop, so longer text is truncated and opens in a dialog."""
MAX_HIGHLIGHTS = 50


class MessageTextView(QTextBrowser):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setProperty("look", "bare")
        self.setFont(get_font(15))
        # With widget-width wrapping, Qt could lay the text out again at any time, even during measurement.
        self.setLineWrapMode(QTextEdit.LineWrapMode.FixedPixelWidth)
        self.setOpenLinks(False)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.document().setDocumentMargin(0)
        self.document().setIndentWidth(24)
        self.anchorClicked.connect(self._open_link)
        self.highlighted.connect(self._show_link_tooltip)
        self._size_cache: tuple[int, QSize] | None = None
        self._terms: Sequence[str] = ()

    def set_markdown(self, text: str) -> None:
        """Render `text` and preserve the selection, so that the user can copy from a streaming reply."""
        selection = self.textCursor()
        anchor, position = selection.anchor(), selection.position()
        self.document().setDefaultStyleSheet(markdown.build_style_sheet())
        self.setHtml(markdown.to_html(text if len(text) <= MAX_RENDERED_CHARS else text[:MAX_RENDERED_CHARS] + "…"))
        self._size_cache = None
        self.highlight_terms(self._terms)
        if anchor != position and max(anchor, position) < self.document().characterCount():
            selection = self.textCursor()
            selection.setPosition(anchor)
            selection.setPosition(position, QTextCursor.MoveMode.KeepAnchor)
            self.setTextCursor(selection)

    def measure_text(self, max_width: int) -> QSize:
        if not self._size_cache or self._size_cache[0] != max_width:
            document = self.document()
            self.setLineWrapColumnOrWidth(max_width)
            height = math.ceil(document.size().height())
            size = QSize(min(max_width, math.ceil(document.idealWidth()) + 1), height)
            self.setLineWrapColumnOrWidth(size.width())
            self._size_cache = max_width, size
        return self._size_cache[1]

    def highlight_terms(self, terms: Sequence[str]) -> None:
        self._terms = terms
        highlights: list[QTextEdit.ExtraSelection] = []
        for term in terms:
            cursor = self.document().find(term)
            while not cursor.isNull() and len(highlights) < MAX_HIGHLIGHTS:
                highlight = QTextEdit.ExtraSelection()
                highlight.cursor = cursor
                highlight.format.setBackground(get_colour("accent"))
                highlight.format.setForeground(get_colour("on_accent"))
                highlights.append(highlight)
                cursor = self.document().find(term, cursor)
        self.setExtraSelections(highlights)

    def loadResource(self, kind: int, name: QUrl | str) -> bytes:
        """Return empty data: on None, Qt would read the file `name` itself."""
        return b""

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Handle keys that act on the selection or a link, and propagate all others to the transcript."""
        on_selection = event.matches(QKeySequence.StandardKey.Copy) or event.key() == Qt.Key.Key_Return
        if event.matches(QKeySequence.StandardKey.SelectAll) or (on_selection and self.textCursor().hasSelection()):
            super().keyPressEvent(event)
        else:
            event.ignore()

    def _open_link(self, url: QUrl) -> None:
        if markdown.is_safe_url(url.toString()):
            QDesktopServices.openUrl(url)

    def _show_link_tooltip(self, url: QUrl) -> None:
        """Show the real `url`, since a link's text can name a different one."""
        QToolTip.showText(QCursor.pos(), "" if url.isEmpty() else escape_tooltip(url.toDisplayString()), self)
