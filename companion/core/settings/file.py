"""Loads and saves settings.json, which holds only the values that the user changed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError, create_model
from pydantic_settings import SettingsError

from companion.core.errors import InputError, StorageError
from companion.core.events import EventBus
from companion.core.files import replace_atomically
from companion.core.i18n import tr
from companion.core.settings.root import Settings

StoredSettings = dict[str, dict[str, Any]]
_STORED_ADAPTER = TypeAdapter(StoredSettings)
_SECTIONS: dict[str, Any] = {name: (field.annotation, field.default) for name, field in Settings.model_fields.items()}
_FILE_MODEL = create_model("Stored", __config__=ConfigDict(extra="forbid"), **_SECTIONS)


@dataclass(frozen=True)
class SettingsChanged:
    before: Settings
    after: Settings


class SettingsFile:
    """Read `current` at each use, so that a change applies without a restart."""

    def __init__(self, path: Path, events: EventBus) -> None:
        self._path = path
        self._events = events
        try:
            self._stored_values = _STORED_ADAPTER.validate_json(path.read_text("utf-8-sig")) if path.exists() else {}
            # Validate without the environment, so that the error blames the file only when the file is invalid.
            _FILE_MODEL.model_validate(self._stored_values)
        except (OSError, ValueError) as error:
            cause = _format_errors(error) if isinstance(error, ValidationError) else error
            raise StorageError(
                tr("The settings in {path} can't be read: {cause}.").format(path=path, cause=cause),
                tr("Mend the file, or delete it to go back to the defaults."),
            ) from error
        self.current = _validate_settings(self._stored_values)

    def update_section(self, section: str, **values: Any) -> None:
        stored_values = self._stored_values | {section: self._stored_values.get(section, {}) | values}
        settings = _validate_settings(stored_values)
        with replace_atomically(self._path) as temp_path:
            temp_path.write_bytes(_STORED_ADAPTER.dump_json(stored_values, indent=2))
        before, self.current, self._stored_values = self.current, settings, stored_values
        self._events.publish(SettingsChanged(before, settings))


def _validate_settings(stored_values: dict[str, Any]) -> Settings:
    try:
        return Settings(**stored_values)
    except ValidationError as error:
        raise InputError(tr("A setting is wrong: {cause}.").format(cause=_format_errors(error))) from None
    except SettingsError as error:
        raise InputError(tr("A setting is wrong: {cause}.").format(cause=error)) from None


def _format_errors(error: ValidationError) -> str:
    return "; ".join(f"{'.'.join(map(str, detail['loc']))} ({detail['msg']})".strip() for detail in error.errors())
