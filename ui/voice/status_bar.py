"""Status bar shown while the microphone is open or speech is playing."""

from PySide6.QtCore import Signal
from PySide6.QtGui import QHideEvent
from PySide6.QtWidgets import QProgressBar

from companion.core.i18n import tr
from ui.widgets.avatar import ColourDot
from ui.widgets.buttons import Button, ClickHandler
from ui.widgets.layout import CardFrame, make_row
from ui.widgets.text import ElidedLabel

METER_WIDTH = 96
METER_DECAY = 6


class VoiceStatusBar(CardFrame):
    hidden = Signal()
    """Receivers must close the microphone, which may be open only while this bar is visible."""

    def __init__(self, on_click: ClickHandler) -> None:
        self._text = ""
        self._has_samples = False
        self.label = ElidedLabel()
        self._dot = ColourDot("hot")
        self.meter = QProgressBar(textVisible=False)
        self.meter.setFixedWidth(METER_WIDTH)
        self.meter.setAccessibleName(tr("Microphone level"))
        self._button = Button("", on_click)
        layout = make_row(self._dot, self.label, self.meter, self._button, spacing=12)
        layout.setStretch(1, 1)
        super().__init__(layout, look="notice", margins=(16, 10, 10, 10))
        self.hide()

    def set_status(self, text: str = "", action: str = "", *, microphone: bool = False) -> None:
        """Show `text` and a button labelled `action`. An empty `text` hides the bar."""
        self._text = text
        self._has_samples &= microphone
        # Speech before the first samples arrive would be lost, so do not prompt the user yet.
        self.label.setText(tr("Opening the microphone…") if microphone and not self._has_samples else text)
        self._button.setText(action)
        self._dot.setVisible(microphone)
        self.meter.setVisible(microphone)
        if not microphone:
            self.meter.setValue(0)
        self.setVisible(bool(text))

    def show_level(self, level: float) -> None:
        self._has_samples = True
        self.label.setText(self._text)
        self.meter.setValue(max(round(100 * level), self.meter.value() - METER_DECAY))

    def hideEvent(self, event: QHideEvent) -> None:
        if self._text:
            self.hidden.emit()
