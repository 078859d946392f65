"""A progress bar with a Cancel button, for long-running operations."""

import asyncio
from collections.abc import Awaitable
from typing import Any, TypeVar

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QProgressBar, QWidget
from shiboken6 import isValid

from companion.core.events import Progress
from companion.core.i18n import tr
from ui.widgets.buttons import Button
from ui.widgets.layout import make_column, make_row
from ui.widgets.text import ElidedLabel

T = TypeVar("T")
BAR_STEPS = 1000


class ProgressWidget(QWidget):
    """Visible only while `track_task` is running."""

    _reported = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.label = ElidedLabel(look="dim")
        self.bar = QProgressBar(textVisible=False)
        self.cancel_button = Button(tr("Cancel"), self.cancel_task)
        self.setLayout(make_row(make_column(self.label, self.bar, spacing=4), self.cancel_button, spacing=16))
        self._task: asyncio.Future[Any] | None = None
        self._reported.connect(self._show_progress)
        self.hide()

    async def track_task(self, operation: Awaitable[T], label: str = "") -> T:
        """Show progress until `operation` ends, and return its result. The Cancel button raises CancelledError here."""
        self._task = task = asyncio.ensure_future(operation)
        self._show_progress(Progress(label, 0, 0))
        self.show()
        try:
            return await task
        finally:
            if isValid(self):
                self.hide()

    def report_progress(self, progress: Progress) -> None:
        """Update the bar. Safe to call from any thread."""
        if isValid(self):
            self._reported.emit(progress)

    def cancel_task(self) -> None:
        if self._task:
            self._task.cancel()

    def _show_progress(self, progress: Progress) -> None:
        self.label.setText(progress.label)
        self.bar.setAccessibleName(progress.label)
        # Scale the value, since a download's byte count overflows the bar's 32-bit range.
        self.bar.setMaximum(BAR_STEPS if progress.total else 0)
        self.bar.setValue(BAR_STEPS * progress.done // max(progress.total, 1))
