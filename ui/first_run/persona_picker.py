"""Selects the first persona: a starter persona or a character card."""

from pathlib import Path

from PySide6.QtWidgets import QCheckBox, QWidget

from companion.core.errors import CompanionError, InputError
from companion.core.i18n import tr
from companion.core.text import truncate_text
from companion.core.types.personas import CharacterCard, PersonaProfile
from ui.context import UiContext
from ui.settings.radio_card import RadioCard
from ui.widgets.avatar import Avatar
from ui.widgets.buttons import Button
from ui.widgets.dialogs import pick_files
from ui.widgets.layout import make_column, make_row
from ui.widgets.text import StatusLabel

AVATAR_SIZE = 40


class PersonaPicker(QWidget):
    """Stores nothing until `save_persona` is called, so an abandoned first run starts again at the next launch."""

    def __init__(self, context: UiContext) -> None:
        super().__init__()
        self._context = context
        self._options: dict[RadioCard, PersonaProfile | Path] = {}
        self._list = make_column()
        self._error = StatusLabel()
        self._proactive = QCheckBox(tr("Let them write first, such as to ask how an interview went"))
        self.has_chats = QCheckBox(tr("I have chats from another app to bring along"))
        card_button = Button(tr("Bring a character card…"), lambda: context.run(self._pick_card(), self), "link")
        checkbox_rows = make_row(self._proactive, None), make_row(self.has_chats, None)
        self.setLayout(make_column(self._list, make_row(card_button, None), self._error, *checkbox_rows))
        for profile in context.app.personas.list_starters():
            self._add_option(profile, profile.tagline, profile)
        next(iter(self._options)).setChecked(True)

    @property
    def selected_option(self) -> RadioCard:
        return next(option for option in self._options if option.isChecked())

    async def save_persona(self) -> None:
        personas, source = self._context.app.personas, self._options[self.selected_option]
        if isinstance(source, Path):
            persona_id = (await personas.import_card(source, None)).persona_id
        else:
            persona_id = (await personas.create_persona(source)).id
        if self._proactive.isChecked():
            await self._context.app.proactive.set_enabled(persona_id, True)
        await self._context.switch_persona(persona_id)

    def _add_option(self, profile: PersonaProfile, text: str, source: PersonaProfile | Path) -> RadioCard:
        avatar = Avatar(AVATAR_SIZE, profile.name, profile.avatar)
        option = RadioCard(profile.name, truncate_text(text, 120), leading=avatar)
        self._options[option] = source
        self._list.addWidget(option)
        return option

    async def _pick_card(self) -> None:
        filters = tr("Character cards (*.png *.json *.charx);;All files (*)")
        for path in await pick_files(self, tr("Choose a character card"), filters, multiple=False):
            try:
                card = await self._context.app.personas.read_card(path)
                if not isinstance(card, CharacterCard):
                    raise InputError(tr("That is a lorebook, not a character."), tr("You can add it to one later."))
            except CompanionError as error:
                self._error.set_status(str(error))
            else:
                self._error.hide()
                self._add_option(card.profile, tr("From {file}").format(file=path.name), path).setChecked(True)
