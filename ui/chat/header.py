"""The chat header: the persona's name and mood, the privacy status and the mode toggles."""

from typing import TYPE_CHECKING

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QWidget

from companion.core.i18n import tr
from companion.core.types.locality import Locality
from ui.theme.icons import get_icon
from ui.widgets.buttons import Chip
from ui.widgets.layout import make_column, make_row
from ui.widgets.text import ElidedLabel, escape_tooltip

if TYPE_CHECKING:
    from ui.context import UiContext

MIN_WIDTH_FOR_CHIP_TEXT = 640


class ChatHeader(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._name = ElidedLabel(look="heading")
        self._status = ElidedLabel(look="small")
        self.search = Chip(tr("Search"))
        self.off_record = Chip(tr("Off the record"))
        self.voice = Chip(tr("Voice"))
        self._chips = {self.search: "search", self.voice: "voice", self.off_record: "hidden"}
        for chip, icon_name in self._chips.items():
            chip.setIcon(get_icon(icon_name))
            chip.setAccessibleName(chip.text())
        self.search.setToolTip(escape_tooltip(tr("Search everything that was ever said")))
        self.voice.setToolTip(escape_tooltip(tr("Talk hands-free, and hear the replies")))
        self.off_record.setToolTip(escape_tooltip(tr("Off the record: a chat that is neither saved nor remembered")))
        layout = make_row(make_column(self._name, self._status, spacing=2), *self._chips, margins=(28, 16, 16, 14))
        layout.setStretch(0, 1)
        self.setLayout(layout)

    def set_name(self, name: str) -> None:
        self._name.setText(name)

    def update_status(self, context: "UiContext", voice_locality: Locality) -> None:
        persona, models = context.persona, context.app.models
        privacy = _describe_privacy(models.locality, voice_locality) if models.is_configured else tr("No model yet")
        self.set_name(persona.name)
        self._status.setText(f"{persona.mood.label.capitalize()} · {privacy}" if persona.mood else privacy)
        self._status.setToolTip(escape_tooltip(self._status.text()))

    def resizeEvent(self, event: QResizeEvent) -> None:
        for chip in self._chips:
            chip.setText(chip.accessibleName() if self.width() >= MIN_WIDTH_FOR_CHIP_TEXT else "")


def _describe_privacy(model_locality: Locality, voice_locality: Locality) -> str:
    if model_locality is Locality.REMOTE:
        if voice_locality is Locality.REMOTE:
            return tr("Your words are sent to the model's server and the voice server")
        return tr("Your words are sent to the model's server")
    if voice_locality is Locality.REMOTE:
        return tr("Spoken words are sent to the voice server")
    if Locality.UNVERIFIED in (model_locality, voice_locality):
        return tr("Your words go to a server on this computer, which may pass them on")
    return tr("Your words stay on this computer")
