"""Detects settings overridden by environment variables, which the window can't change."""

from pydantic_settings import EnvSettingsSource

from companion.core.i18n import tr
from companion.core.settings.root import Settings


def get_overridden_fields(section: str) -> set[str]:
    return set(EnvSettingsSource(Settings)().get(section, ()))


def format_override_note(section: str, fields: set[str]) -> str:
    names = ", ".join(f"COMPANION_{section}__{field}".upper() for field in sorted(fields))
    return tr("Set by the environment: {names}").format(names=names)
