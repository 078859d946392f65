"""The settings page for the chat model and the optional background model."""

from PySide6.QtWidgets import QCheckBox, QWidget

from companion.core.i18n import tr
from companion.core.settings.models import Provider
from ui.context import UiContext
from ui.settings.diagnostics.usage import CAP_FIELDS
from ui.settings.environment import get_overridden_fields
from ui.settings.form import build_group, build_settings_card, get_section_title
from ui.settings.model_chooser import CHOICE_FIELDS, ModelChooser
from ui.widgets.layout import LayoutItem, make_column, make_row
from ui.widgets.text import Label

PRICE_FIELDS = frozenset({"prompt_price", "reply_price"})


def build_models_page(context: UiContext) -> list[LayoutItem]:
    return [
        build_group(get_section_title("chat"), ModelSettingsForm(context, "chat")),
        build_group(get_section_title("background"), BackgroundModelForm(context)),
    ]


class ModelSettingsForm(QWidget):
    def __init__(self, context: UiContext, section: str) -> None:
        super().__init__()
        self._settings = context.app.settings
        self._section = section
        self._chooser = chooser = ModelChooser(context, section)
        self._sizes = build_settings_card(context, section, exclude=CHOICE_FIELDS | CAP_FIELDS | PRICE_FIELDS)
        self._prices = build_settings_card(context, section, only=PRICE_FIELDS)
        buttons = make_row(chooser.use_button, chooser.test_button, None)
        self.setLayout(make_column(chooser, chooser.status, buttons, 4, self._sizes, self._prices, spacing=12))
        chooser.changed.connect(self._update_details)
        self._update_details()

    def _update_details(self) -> None:
        """Show the size and price settings only for the saved provider, to which they apply."""
        is_saved = self._chooser.provider is getattr(self._settings.current, self._section).provider
        self._sizes.setVisible(is_saved)
        self._prices.setVisible(is_saved and self._chooser.provider is not Provider.BUILTIN)


class BackgroundModelForm(QWidget):
    def __init__(self, context: UiContext) -> None:
        super().__init__()
        self._context = context
        self._form = QWidget()
        text = tr(
            "Between chats, a model turns what was said into memories. "
            "That is the chat model, unless you choose a cheaper or more private one."
        )
        checkbox = QCheckBox(tr("Use a second model for background work"))
        checkbox.setEnabled("model" not in get_overridden_fields("background"))
        self.setLayout(make_column(Label(text, "dim", wrap=True), make_row(checkbox, None), self._form))
        self._form.hide()
        checkbox.toggled.connect(self._on_toggled)
        checkbox.setChecked(bool(context.app.settings.current.background.model))

    def _on_toggled(self, enabled: bool) -> None:
        if enabled and not self._form.layout():
            self._form.setLayout(make_column(ModelSettingsForm(self._context, "background")))
        self._form.setVisible(enabled)
        if not enabled:
            self._context.app.settings.update_section("background", model="")
