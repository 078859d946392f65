"""Forms generated from the settings schema. Each change is saved and applied immediately."""

from collections.abc import Collection

from pydantic.fields import FieldInfo
from PySide6.QtWidgets import QVBoxLayout, QWidget

from companion.core.errors import CompanionError
from companion.core.settings.root import Settings
from ui.context import UiContext
from ui.settings.editors import BoolSettingEditor, create_editor
from ui.settings.environment import format_override_note, get_overridden_fields
from ui.widgets.layout import CardFrame, LayoutItem, Separator, make_column, make_row
from ui.widgets.text import Label, StatusLabel

EDITOR_WIDTH = 168


class LabelledEditorRow(QWidget):
    """A row with `title` and `note` on the left, and `editor` above any `buttons` on the right."""

    def __init__(self, title: str, note: str, editor: QWidget, *buttons: QWidget, width: int = EDITOR_WIDTH) -> None:
        super().__init__()
        editor.setAccessibleName(title)
        editor.setAccessibleDescription(note)
        if not isinstance(editor, BoolSettingEditor):
            editor.setFixedWidth(width)
        notes = [Label(note, "small", wrap=True)] if note else []
        self._texts = make_column(Label(title, wrap=True), *notes, spacing=2)
        controls = make_column(editor, *([make_row(None, *buttons)] if buttons else []))
        box = make_row(make_column(None, self._texts, None, spacing=0), controls, spacing=24)
        box.setStretch(0, 1)
        self.setLayout(box)


class SettingRow(LabelledEditorRow):
    def __init__(self, context: UiContext, section: str, name: str, field: FieldInfo, is_overridden: bool) -> None:
        self._editor = create_editor(field)
        super().__init__(field.title or name, field.description or "", self._editor)
        self._settings = context.app.settings
        self._section = section
        self._name = name
        self._error_label = StatusLabel()
        if is_overridden:
            self._editor.setEnabled(False)
            self._texts.addWidget(Label(format_override_note(section, {name}), "accent", wrap=True))
        self._texts.addWidget(self._error_label)
        self._load_value()
        self._editor.edited.connect(self._save_value)
        context.settings_changed.connect(self._on_settings_changed)

    def _load_value(self) -> None:
        self._displayed_value = self._get_value()
        self._editor.show_value(self._displayed_value)
        self._error_label.hide()

    def _get_value(self) -> object:
        return getattr(getattr(self._settings.current, self._section), self._name)

    def _on_settings_changed(self) -> None:
        if self._get_value() != self._displayed_value:
            self._load_value()

    def _save_value(self) -> None:
        try:
            self._settings.update_section(self._section, **{self._name: self._editor.get_value()})
        except CompanionError as error:
            self._error_label.set_status(str(error))
        else:
            self._load_value()


def build_settings_card(
    context: UiContext, section: str, *, only: Collection[str] = (), exclude: Collection[str] = ()
) -> CardFrame:
    card, overrides = CardFrame(spacing=12), get_overridden_fields(section)
    for name, field in type(getattr(context.app.settings.current, section)).model_fields.items():
        if name in (only or [name]) and name not in exclude:
            if card.body.count():
                card.body.addWidget(Separator())
            card.body.addWidget(SettingRow(context, section, name, field, name in overrides))
    return card


def get_section_title(section: str) -> str:
    return Settings.model_fields[section].title or section


def build_group(title: str, *parts: LayoutItem) -> QVBoxLayout:
    return make_column(Label(title, "caption"), *parts)


def build_action_row(title: str, text: str, *actions: QWidget) -> QWidget:
    """Build a row styled like a setting, with the `actions` buttons instead of an editor."""
    labels = make_column(Label(title, wrap=True), Label(text, "small", wrap=True, selectable=True), spacing=2)
    box = make_row(labels, 16, *actions)
    box.setStretch(0, 1)
    widget = QWidget()
    widget.setLayout(box)
    return widget
