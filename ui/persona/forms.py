"""Profile forms shared by the persona pane and the new-persona dialog."""

from collections.abc import Callable
from functools import partial
from typing import Any
from zoneinfo import available_timezones

from PySide6.QtCore import QLocale
from PySide6.QtWidgets import QGridLayout, QLayout, QWidget

from companion.core.i18n import tr
from companion.core.types.facts import FACTS, FactDefinition, FactEditorKind
from ui.persona.inputs import CheckInput, ComboInput, DateInput, FormInput, LineInput, MultilineInput, TextListInput
from ui.widgets.buttons import Button
from ui.widgets.layout import make_column, make_row
from ui.widgets.text import Label

IDENTITY_TITLES = {
    "identity": tr("Who they are"),
    "about_user": tr("Who you are"),
    "style": tr("How they speak"),
}
_IDENTITY_HINTS = {
    "identity": tr("Their character, interests and outlook, in a few sentences."),
    "about_user": tr("Anything that they should always know about you."),
    "style": tr("Short or long, playful or plain, and anything to avoid."),
}


class PersonaForm:
    """Input widgets, keyed by the name of the field or fact that each edits."""

    def __init__(self) -> None:
        self.inputs: dict[str, FormInput] = {}

    def add_field(self, name: str, title: str, widget: FormInput, *accessories: QWidget) -> QLayout:
        self.inputs[name] = widget
        widget.setAccessibleName(title)
        return make_column(make_row(Label(title, "caption"), None, *accessories), widget, spacing=6)

    def add_checkbox(self, name: str, title: str, explanation: str = "") -> QLayout:
        widget = self.inputs[name] = CheckInput(title)
        widget.setAccessibleDescription(explanation)
        note = [make_row(27, Label(explanation, "small", wrap=True), spacing=0)] if explanation else []
        return make_column(widget, *note, spacing=0)

    def get_values(self) -> dict[str, Any]:
        return {name: widget.value() for name, widget in self.inputs.items()}

    def set_values(self, values: dict[str, Any]) -> None:
        for name, widget in self.inputs.items():
            widget.set_value(values.get(name, ""))


def build_grid(cells: list[QLayout], column_count: int) -> QGridLayout:
    layout = QGridLayout()
    layout.setSpacing(16)
    for index, cell in enumerate(cells):
        layout.addLayout(cell, *divmod(index, column_count))
        layout.setColumnStretch(index % column_count, 1)
    return layout


def build_identity_fields(form: PersonaForm, show_history: Callable[[str], object] | None = None) -> QLayout:
    names = [
        form.add_field("name", tr("Name"), LineInput()),
        form.add_field("tagline", tr("In one line"), LineInput(tr("Only for you."))),
    ]
    top = build_grid(names, 2)
    top.setColumnStretch(1, 2)
    layout = make_column(top, spacing=16)
    for name, title in IDENTITY_TITLES.items():
        history = [Button(tr("History"), partial(show_history, name), "link")] if show_history else []
        for button in history:
            button.setAccessibleName(tr("History of “{title}”").format(title=title))
        layout.addLayout(form.add_field(name, title, MultilineInput(_IDENTITY_HINTS[name], lines=4), *history))
    layout.addLayout(_build_role_play_field(form))
    return layout


def build_fact_fields(form: PersonaForm) -> QLayout:
    return build_grid([form.add_field(fact.key, fact.label, _create_fact_input(fact)) for fact in FACTS], 3)


def build_greeting_field(form: PersonaForm) -> QLayout:
    return form.add_field("greeting", tr("First message"), MultilineInput(tr("How a new chat with them opens.")))


def _build_role_play_field(form: PersonaForm) -> QLayout:
    note = tr("What you say belongs to the story. It is remembered, but never taken as true of the real you.")
    return form.add_checkbox("role_play", tr("Role-play"), note)


def build_story_fields(form: PersonaForm) -> QLayout:
    greetings_hint = tr("Openings to choose from in a copy or a card of them. Put <START> between them.")
    texts = [
        ("scenario", tr("The scene"), tr("Where and when the story takes place.")),
        ("personality", tr("Personality in brief"), tr("A few traits.")),
        (
            "examples",
            tr("Example dialogue"),
            tr("Lines that start {{user}}: or {{char}}:. Put <START> between samples."),
        ),
        ("system_prompt", tr("Ground rules"), tr("Replaces the app's own rules. {{original}} brings them back.")),
        ("character_note", tr("Character's note"), tr("Comes a few messages before the end of the chat.")),
        ("last_instructions", tr("Reminder before each reply"), tr("Comes last, where the model heeds it most.")),
        ("notes", tr("Maker's notes"), tr("For people who use this persona. The model never sees them.")),
    ]
    return make_column(
        form.add_field("nickname", tr("Name in the story"), LineInput(tr("If it differs from their name."))),
        build_greeting_field(form),
        form.add_field("other_greetings", tr("Other first messages"), TextListInput(greetings_hint)),
        *(form.add_field(name, title, MultilineInput(hint)) for name, title, hint in texts),
        spacing=16,
    )


def _create_fact_input(fact: FactDefinition) -> FormInput:
    match fact.editor:
        case FactEditorKind.LINE:
            return LineInput()
        case FactEditorKind.DATE:
            return DateInput()
        case FactEditorKind.CHOICE:
            return ComboInput(lambda: fact.suggestions)
        case FactEditorKind.LANGUAGE:
            return ComboInput(_list_languages)
        case FactEditorKind.TIME_ZONE:
            return ComboInput(lambda: sorted(zone for zone in available_timezones() if "/" in zone))


def _list_languages() -> list[str]:
    return sorted({QLocale.languageToString(language) for language in QLocale.Language} - {"C", "Default"})
