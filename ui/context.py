"""The context passed to every pane: the runtime, the current persona, task management and notifications."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget
from shiboken6 import isValid

from companion.core.errors import CompanionError
from companion.core.events import BackgroundFailure, ChangeTopic, RowsChanged, UndoChanged
from companion.core.i18n import tr
from companion.core.settings.file import SettingsChanged
from companion.core.types.personas import Persona
from ui.theme.theme import get_theme
from ui.widgets.toast import Toast

if TYPE_CHECKING:
    from companion.runtime.app import Companion

log = logging.getLogger(__name__)
E = TypeVar("E")
CLOSE_TIMEOUT_SECONDS = 0.2


class UiContext(QObject):
    persona_changed = Signal()
    """Emitted when the current persona is switched or edited."""
    last_persona_deleted = Signal()
    changed = Signal(object)
    settings_changed = Signal(object)
    pane_requested = Signal(str)
    message_requested = Signal(int)
    memory_requested = Signal(int)
    entity_requested = Signal(int)

    def __init__(self, app: "Companion", window: QWidget) -> None:
        super().__init__(window)
        self.app = app
        self.window = window
        self.has_persona = False
        self._persona: Persona | None = None
        self._tasks: dict[asyncio.Task[None], QObject | None] = {}
        self._unsubscribes: list[Callable[[], None]] = []
        self._toast = Toast(window, lambda: self.run(self.undo()))
        self._toast_has_undo = False
        self._persona_lock = asyncio.Lock()
        self.subscribe(RowsChanged, self._on_changed)
        self.subscribe(SettingsChanged, self._on_settings_changed)
        self.subscribe(UndoChanged, self._on_undo_changed)
        self.subscribe(BackgroundFailure, lambda problem: self.show_toast(problem.message))
        get_theme().set_mode(app.settings.current.appearance.theme)

    @property
    def persona(self) -> Persona:
        """The current persona. Only the first-run pane is shown while there is none."""
        assert self._persona
        return self._persona

    async def refresh_persona(self) -> None:
        async with self._persona_lock:
            persona = await self.app.personas.get_current_persona()
        had_persona, self.has_persona = self.has_persona, persona is not None
        if persona and (persona != self._persona or not had_persona):
            self._persona = persona
            self.persona_changed.emit()
        elif had_persona and not persona:
            self.last_persona_deleted.emit()

    async def switch_persona(self, persona_id: int) -> None:
        await self.app.personas.switch_persona(persona_id)
        await self.refresh_persona()

    def subscribe(self, event_type: type[E], listener: Callable[[E], object], owner: QObject | None = None) -> None:
        """Call `listener` for runtime events of `event_type` until `owner` (default: this context) is deleted."""
        unsubscribe = self.app.events.subscribe(event_type, lambda event: isValid(owner or self) and listener(event))
        self._unsubscribes.append(unsubscribe)

    def run(self, coroutine: Coroutine[Any, Any, object], owner: QObject | None = None) -> asyncio.Task[None]:
        """Run `coroutine` as a task and show any error as a toast. Deleting `owner` cancels the task."""
        task = asyncio.ensure_future(self._run_guarded(coroutine))
        self._tasks[task] = owner
        task.add_done_callback(self._tasks.pop)
        # A task cancelled before its first step never starts the coroutine, so close it explicitly.
        task.add_done_callback(lambda _: coroutine.close())
        if owner and not owner.property("owns tasks"):
            owner.setProperty("owns tasks", True)
            owner.destroyed.connect(lambda: self._cancel_tasks_of(owner))
        return task

    def show_toast(self, text: str, undo: bool = False) -> None:
        self._toast_has_undo = undo
        self._toast.show_text(text, undo)

    async def undo(self) -> None:
        if step := self.app.undo_state.undo:
            await self.app.undo()
            self.show_toast(tr("Undone: {step}").format(step=step))

    async def redo(self) -> None:
        if step := self.app.undo_state.redo:
            await self.app.redo()
            self.show_toast(tr("Redone: {step}").format(step=step))

    def report_bug(self, error: BaseException) -> None:
        log.error("Unexpected error", exc_info=error)
        text = tr("Something went wrong, and that last step may not have happened. The details are in the log.")
        self.show_toast(text)

    def show_pane(self, name: str) -> None:
        self.pane_requested.emit(name)

    def show_message(self, message_id: int) -> None:
        self.message_requested.emit(message_id)

    def show_memory(self, memory_id: int) -> None:
        self.memory_requested.emit(memory_id)

    async def close(self) -> None:
        while self._unsubscribes:
            self._unsubscribes.pop()()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=CLOSE_TIMEOUT_SECONDS)
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)

    async def _run_guarded(self, coroutine: Coroutine[Any, Any, object]) -> None:
        try:
            await coroutine
        except CompanionError as error:
            self.show_toast(str(error))
        except Exception as error:
            self.report_bug(error)

    def _cancel_tasks_of(self, owner: QObject) -> None:
        for task, task_owner in self._tasks.items():
            if task_owner is owner:
                task.cancel()

    def _on_changed(self, change: RowsChanged) -> None:
        if change.has_topic(ChangeTopic.PERSONA):
            self.run(self.refresh_persona())
        self.changed.emit(change)

    def _on_settings_changed(self, change: SettingsChanged) -> None:
        get_theme().set_mode(change.after.appearance.theme)
        self.settings_changed.emit(change)

    def _on_undo_changed(self, state: UndoChanged) -> None:
        # The toast's Undo button would now revert a different step.
        if self._toast_has_undo:
            self._toast.hide()
