"""Shows the progress and result of a model download or connection test."""

from collections.abc import Awaitable
from dataclasses import replace
from typing import TypeVar

from PySide6.QtWidgets import QWidget

from companion.core.events import Progress
from companion.core.i18n import format_size, tr
from ui.widgets.layout import CardFrame, make_column
from ui.widgets.progress import ProgressWidget
from ui.widgets.text import Label

T = TypeVar("T")


class ModelStatusView(QWidget):
    """Hidden while it has no progress or message to show."""

    def __init__(self) -> None:
        super().__init__()
        self._progress = ProgressWidget()
        self._text = Label(wrap=True, selectable=True)
        self._notice = CardFrame(self._text, look="notice", margins=12)
        self.setLayout(make_column(self._progress, self._notice))
        self.show_message("")

    async def track_progress(self, operation: Awaitable[T], label: str) -> T:
        self.show_message("")
        self.show()
        try:
            return await self._progress.track_task(operation, label)
        finally:
            self.hide()

    def report_progress(self, progress: Progress) -> None:
        """Show download `progress`, whose counts are in bytes."""
        done, total = format_size(progress.done), format_size(progress.total)
        label = tr("{label}: {done} of {total}").format(label=progress.label, done=done, total=total)
        self._progress.report_progress(replace(progress, label=label) if progress.total else progress)

    def show_message(self, text: str) -> None:
        self._text.setText(text)
        self._notice.setVisible(bool(text))
        self.setHidden(not text and self._progress.isHidden())
