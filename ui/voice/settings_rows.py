"""Rows of the Voice settings page. Each edits one `VoiceSettings` field and saves on change."""

from collections.abc import Callable, Mapping
from typing import Any

from PySide6.QtWidgets import QLineEdit, QWidget

from companion.core.errors import CompanionError
from companion.core.i18n import tr
from companion.core.types.voice import VoiceSettings
from ui.context import UiContext
from ui.settings.editors import EnumSettingEditor, SettingEditor, create_editor
from ui.settings.form import LabelledEditorRow
from ui.widgets.buttons import Button

EDITOR_WIDTH = 232


class DynamicMenu(EnumSettingEditor):
    """A menu whose entries can change. A value that is not among them is added as an entry."""

    def __init__(self, choices: Mapping[Any, str], get_label: Callable[[str], str] = str) -> None:
        super().__init__(choices)
        self._get_label = get_label

    def show_value(self, value: Any) -> None:
        if value not in self.choices:
            self.set_choices({**self.choices, value: self._get_label(value)})
        super().show_value(value)


class VoiceSettingRow(LabelledEditorRow):
    def __init__(self, context: UiContext, name: str, editor: SettingEditor | None = None, *buttons: QWidget) -> None:
        field = VoiceSettings.model_fields[name]
        self.editor = editor or create_editor(field)
        super().__init__(field.title or name, field.description or "", self.editor, *buttons, width=EDITOR_WIDTH)
        self._context = context
        self._field_name = name
        self.editor.edited.connect(lambda: context.run(self._save_value(context.persona.id)))

    def show_settings(self, settings: VoiceSettings) -> None:
        if not (isinstance(self.editor, QLineEdit) and self.editor.hasFocus() and self.editor.isModified()):
            self.editor.show_value(getattr(settings, self._field_name))

    async def _save_value(self, persona_id: int) -> None:
        await self._context.app.voice.update_choice(persona_id, **{self._field_name: self.editor.get_value()})


class VoiceKeyRow(LabelledEditorRow):
    """Edits the API key for the URL that `get_url` returns."""

    def __init__(self, context: UiContext, get_url: Callable[[], str]) -> None:
        self._field = QLineEdit(echoMode=QLineEdit.EchoMode.Password)
        self._button = Button(tr("Forget key"), lambda: context.run(self._save_key("")))
        super().__init__(tr("Key"), tr("Kept in your system's keyring."), self._field, self._button, width=EDITOR_WIDTH)
        self._voice = context.app.voice
        self._get_url = get_url
        self._field.editingFinished.connect(
            lambda: self._field.text() and context.run(self._save_key(self._field.text()))
        )

    async def refresh_status(self) -> None:
        try:
            has_key = await self._voice.has_key(self._get_url())
        except CompanionError:
            # Keys are stored per origin, and no valid URL is set yet.
            has_key = False
        self._field.setPlaceholderText(tr("A key is set") if has_key else "")
        self._button.setVisible(has_key)

    async def _save_key(self, key: str) -> None:
        await self._voice.set_key(self._get_url(), key)
        self._field.clear()
        await self.refresh_status()
