"""Generates docs/settings.md from the settings models: python docs/settings_reference.py"""

from enum import Enum
from pathlib import Path

from companion.core.settings.root import Settings

PAGE = Path(__file__).with_name("settings.md")
HEADER = """\
# Settings

Settings are changed in the window and apply at once. Any of them can also be given in the environment, as
`COMPANION_SECTION__NAME` (for example `COMPANION_CHAT__PROVIDER=ollama`), which wins over the window and is never
saved. `docs/settings_reference.py` writes this page.
"""


def format_value(value):
    if value is None or value == "":
        return "none"
    return f"`{str(value).lower() if isinstance(value, bool) else value}`"


def format_row(name, field):
    field_type = field.annotation
    choices = (
        f" One of {', '.join(map(format_value, field_type))}."
        if isinstance(field_type, type) and issubclass(field_type, Enum)
        else ""
    )
    return f"| `{name}` | {format_value(field.default)} | **{field.title}.** {field.description}{choices} |"


def render_reference():
    lines = [HEADER]
    for section, section_field in Settings.model_fields.items():
        lines += [f"## {section_field.title} (`{section}`)\n", "| Name | Default | Meaning |", "|---|---|---|"]
        lines += [*(format_row(*item) for item in section_field.annotation.model_fields.items()), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(render_reference(), encoding="utf-8")
