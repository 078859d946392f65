"""Two-way synchronisation between a form and the current persona."""

import asyncio
from functools import partial
from typing import Any

from PySide6.QtCore import QEvent, QObject, QTimer
from PySide6.QtWidgets import QWidget

from companion.core.errors import CompanionError
from companion.core.types.facts import FACTS
from ui.context import UiContext
from ui.persona.forms import PersonaForm
from ui.persona.inputs import MultilineInput

DEBOUNCE_MILLISECONDS = 1500
_FACT_KEYS = {fact.key for fact in FACTS}


class PersonaAutosaver(QObject):
    """Saves an input on focus loss, after a typing pause in multiline text, on persona switch and on window close."""

    def __init__(self, context: UiContext, form: PersonaForm, owner: QWidget) -> None:
        super().__init__(owner)
        self._context = context
        self._inputs = form.inputs
        self._persona = context.persona
        self._baseline = form.get_values()
        """Each input's last loaded or saved value. A different value is an unsaved edit."""
        self._pending_saves: list[str] = []
        self._open_revisions: set[str] = set()
        for name, widget in form.inputs.items():
            widget.done.connect(partial(self._commit_field, name))
            if isinstance(widget, MultilineInput):
                timer = QTimer(self, singleShot=True, interval=DEBOUNCE_MILLISECONDS)
                timer.timeout.connect(partial(self._save_field, name))
                widget.textChanged.connect(timer.start)
        context.persona_changed.connect(self._sync_from_persona)
        context.window.installEventFilter(self)
        self._sync_from_persona()

    def flush(self) -> None:
        for name in self._inputs:
            self._commit_field(name)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Close:
            self.flush()
        return False

    def _sync_from_persona(self) -> None:
        has_switched = self._context.persona.id != self._persona.id
        if has_switched:
            self.flush()
        self._persona = self._context.persona
        for name, widget in self._inputs.items():
            if has_switched or (name not in self._pending_saves and widget.value() == self._baseline[name]):
                self._load_field(name)

    def _load_field(self, name: str) -> None:
        profile, widget = self._persona.profile, self._inputs[name]
        value: Any = profile.facts.get(name, "") if name in _FACT_KEYS else getattr(profile, name)
        if widget.value() != value:
            widget.set_value(value)
            self._open_revisions.discard(name)
        self._baseline[name] = widget.value()

    def _commit_field(self, name: str) -> None:
        self._save_field(name)
        self._open_revisions.discard(name)

    def _save_field(self, name: str) -> None:
        value = self._inputs[name].value()
        if value != self._baseline[name]:
            self._baseline[name] = value
            self._pending_saves.append(name)
            self._context.run(self._write_field(self._persona.id, name, value, name in self._open_revisions))
            self._open_revisions.add(name)

    async def _write_field(self, persona_id: int, name: str, value: Any, continuing: bool) -> None:
        change = {"facts": {name: value}} if name in _FACT_KEYS else {name: value}
        try:
            # Closing the window cancels its tasks, but the pending save must complete.
            await asyncio.shield(self._context.app.personas.edit_persona(persona_id, coalesce=continuing, **change))
        except CompanionError:
            if isinstance(self._inputs[name], MultilineInput):
                # Keep the text as an unsaved edit, so that the user can correct it or retry.
                self._baseline[name] = None
            else:
                self._load_field(name)
            raise
        finally:
            self._pending_saves.remove(name)
