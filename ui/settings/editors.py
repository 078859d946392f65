"""Editor widgets for settings, selected by each field's declared type."""

from collections.abc import Mapping
from datetime import time
from enum import Enum
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from PySide6.QtCore import QLocale, Signal
from PySide6.QtWidgets import QCheckBox, QLineEdit

from companion.core.errors import InputError
from companion.core.i18n import tr
from ui.labels import get_label
from ui.widgets.combo_box import ValueComboBox
from ui.widgets.formatting import format_number


class BoolSettingEditor(QCheckBox):
    edited = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.clicked.connect(self.edited)

    def get_value(self) -> bool:
        return self.isChecked()

    def show_value(self, value: Any) -> None:
        self.setChecked(value)


class EnumSettingEditor(ValueComboBox):
    edited = Signal()

    def __init__(self, choices: Mapping[Any, str]) -> None:
        super().__init__("", choices)
        self.activated.connect(self.edited)

    def get_value(self) -> Any:
        return self.value

    def show_value(self, value: Any) -> None:
        self.set_value(value)


class TextSettingEditor(QLineEdit):
    """Edits text, number and time settings. Empty input means the field's default."""

    edited = Signal()

    def __init__(self, field: FieldInfo) -> None:
        super().__init__()
        self._field = field
        self._type = next(iter(get_args(field.annotation)), field.annotation)
        self.setPlaceholderText(tr("Not set") if field.default is None else _format_value(field.default))
        self.editingFinished.connect(self._on_finished)

    def get_value(self) -> Any:
        text = self.text().strip()
        if not text:
            return self._field.default
        amount, is_number = QLocale().toDouble(text)
        annotation: Any = Annotated[self._field.annotation, self._field]
        try:
            return TypeAdapter(annotation).validate_python(amount if is_number and self._type in (int, float) else text)
        except ValidationError as error:
            raise InputError(self._describe_valid_input() or error.errors()[0]["msg"]) from None

    def show_value(self, value: Any) -> None:
        self.setText(_format_value(value))

    def _on_finished(self) -> None:
        if self.isModified():
            self.edited.emit()

    def _describe_valid_input(self) -> str:
        limits = {
            name: getattr(rule, name) for rule in self._field.metadata for name in ("ge", "le") if hasattr(rule, name)
        }
        if self._type is time:
            return tr("Enter a time like 23:00.")
        if len(limits) < 2:
            return ""
        text = (
            tr("Enter a whole number from {ge} to {le}.")
            if self._type is int
            else tr("Enter a number from {ge} to {le}.")
        )
        return text.format(**{name: _format_value(limit) for name, limit in limits.items()})


SettingEditor = BoolSettingEditor | EnumSettingEditor | TextSettingEditor


def create_editor(field: FieldInfo) -> SettingEditor:
    field_type = field.annotation
    if field_type is bool:
        return BoolSettingEditor()
    if isinstance(field_type, type) and issubclass(field_type, Enum):
        return EnumSettingEditor({member: get_label(member) for member in field_type})
    if get_origin(field_type) is Literal:
        return EnumSettingEditor({value: str(value).capitalize() for value in get_args(field_type)})
    return TextSettingEditor(field)


def _format_value(value: Any) -> str:
    if isinstance(value, time):
        return value.isoformat("minutes")
    if isinstance(value, float):
        return QLocale().toString(value, "f", QLocale.FloatingPointPrecisionOption.FloatingPointShortest.value)
    if isinstance(value, int):
        return format_number(value)
    return "" if value is None else str(value)
