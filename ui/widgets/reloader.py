"""Reloads a widget's data when it changes, but only while the widget is visible."""

import asyncio
from collections.abc import Awaitable, Callable

from PySide6.QtCore import QEvent, QObject
from PySide6.QtWidgets import QWidget

from companion.core.events import ChangeTopic, RowsChanged
from ui.context import UiContext

THROTTLE_SECONDS = 0.05


class DataReloader(QObject):
    """Calls `load` when `owner` is first shown, when the persona changes and when one of `topics` changes.

    While `owner` is hidden, the reload is deferred until it is shown.
    """

    def __init__(
        self, context: UiContext, owner: QWidget, load: Callable[[], Awaitable[object]], *topics: ChangeTopic
    ) -> None:
        super().__init__(owner)
        self._context = context
        self._owner = owner
        self._load = load
        self._topics = topics
        self._stale = True
        self._task: asyncio.Task[None] | None = None
        owner.installEventFilter(self)
        context.changed.connect(self._on_changed)
        context.persona_changed.connect(self.force_reload)

    def force_reload(self, *_: object) -> None:
        """Cancel any running load, so that it cannot show stale data, and start a new one."""
        if self._task:
            self._task.cancel()
            self._task = None
        self._stale = True
        self._start_if_stale()

    def invalidate(self) -> None:
        """Reload after any running load finishes. Cancelling it would starve it during an import's frequent changes."""
        self._stale = True
        self._start_if_stale()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Show:
            self._start_if_stale()
        return False

    def _on_changed(self, change: RowsChanged) -> None:
        if change.has_topic(*self._topics):
            self.invalidate()

    def _start_if_stale(self) -> None:
        if self._stale and self._owner.isVisible() and (not self._task or self._task.done()):
            self._task = self._context.run(self._load_while_stale(), self._owner)

    async def _load_while_stale(self) -> None:
        while self._stale and self._owner.isVisible():
            self._stale = False
            await self._load()
            if self._stale:
                await asyncio.sleep(THROTTLE_SECONDS)
