"""The model selector. It saves provider, URL and model together, so that no request uses a partial choice."""

from collections.abc import Callable, Coroutine
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QWidget
from shiboken6 import isValid

from companion.core.errors import CompanionError
from companion.core.i18n import format_size, tr
from companion.core.settings.models import ModelSettings, Provider
from ui.context import UiContext
from ui.labels import get_label
from ui.settings.builtin_models import BuiltinModelList
from ui.settings.environment import format_override_note, get_overridden_fields
from ui.settings.model_status import ModelStatusView
from ui.settings.server_form import ModelServerForm
from ui.widgets.buttons import Button, ChipGroup
from ui.widgets.formatting import format_number
from ui.widgets.layout import fix_tab_order, make_column
from ui.widgets.text import Label

CHOICE_FIELDS = frozenset({"provider", "url", "model"})
ProviderPanel = BuiltinModelList | ModelServerForm


class ModelChooser(QWidget):
    """The parent widget must add `status`, `test_button` and `use_button` to its own layout."""

    applied = Signal()
    changed = Signal()

    def __init__(self, context: UiContext, section: str, use_text: str = "") -> None:
        """`use_text` overrides the label of `use_button` and keeps it enabled for the model already in use."""
        super().__init__()
        self._context = context
        self._section = section
        self._use_text = use_text
        self.busy = False
        self._overrides = get_overridden_fields(section) & CHOICE_FIELDS
        self.status = ModelStatusView()
        self.test_button = Button(tr("Test connection"), lambda: self.run_operation(self._test_model))
        self.use_button = Button("", lambda: self.run_operation(self._apply_choice), "primary")
        self._providers = ChipGroup({provider: get_label(provider) for provider in Provider}, tr("Runs on"))
        self._providers.setEnabled("provider" not in self._overrides)
        self._panels: dict[Provider, ProviderPanel] = {}
        note = [Label(format_override_note(section, self._overrides), "accent", wrap=True)] if self._overrides else []
        self._column = make_column(self._providers, *note, spacing=12)
        self.setLayout(self._column)
        self._providers.set_value(self._saved_choice.provider)
        self._providers.chosen.connect(self._show_panel)
        context.settings_changed.connect(self._on_settings_changed)
        self._show_panel()

    @property
    def provider(self) -> Provider:
        """The selected provider, which may not be saved yet."""
        return Provider(self._providers.value)

    @property
    def _saved_choice(self) -> ModelSettings:
        saved: ModelSettings = getattr(self._context.app.settings.current, self._section)
        return saved

    @property
    def _panel(self) -> ProviderPanel:
        return self._panels[self.provider]

    @property
    def _draft_choice(self) -> ModelSettings:
        """The unsaved choice. It inherits the saved context size and prices only if the provider is unchanged."""
        choice = self._panel.choice
        if choice.provider is not self._saved_choice.provider:
            return choice
        overrides = {name: getattr(choice, name) for name in CHOICE_FIELDS}
        saved_values = {name: getattr(self._saved_choice, name) for name in ModelSettings.model_fields}
        return ModelSettings(**saved_values | overrides)

    @property
    def _is_in_use(self) -> bool:
        return all(getattr(self._draft_choice, name) == getattr(self._saved_choice, name) for name in CHOICE_FIELDS)

    def _on_settings_changed(self) -> None:
        if isinstance(self._panel, BuiltinModelList):
            self._panel.refresh()
        self._update_buttons()

    def _add_panel(self, provider: Provider) -> None:
        panel: ProviderPanel
        if provider is Provider.BUILTIN:
            panel = BuiltinModelList(self._context, self.status)
            panel.setEnabled("model" not in self._overrides)
        else:
            panel = ModelServerForm(self._context, provider, self.status, self.run_operation, self._overrides)
        self._panels[provider] = panel
        self._column.addWidget(panel)
        if self.isVisible():
            fix_tab_order(self)
        panel.set_choice(self._saved_choice)
        panel.changed.connect(self._update_buttons)

    def _show_panel(self) -> None:
        if self.provider not in self._panels:
            self._add_panel(self.provider)
        for panel in self._panels.values():
            panel.setHidden(panel is not self._panel)
        self._panel.refresh()
        self.status.show_message("")
        self._update_buttons()

    def _update_buttons(self) -> None:
        panel = self._panel
        missing = panel.missing_model if isinstance(panel, BuiltinModelList) else None
        new_key = isinstance(panel, ModelServerForm) and panel.has_new_key
        is_applied = self._is_in_use and not (missing or new_key or self._use_text)
        if missing:
            text = tr("Download it ({size})").format(size=format_size(missing.size))
        else:
            text = tr("In use") if is_applied else self._use_text or tr("Use this model")
        self.use_button.setText(text)
        self.use_button.setEnabled(not (self.busy or is_applied) and (bool(panel.choice.model) or self._is_in_use))
        self.test_button.setText(tr("Test it") if isinstance(panel, BuiltinModelList) else tr("Test connection"))
        self.test_button.setEnabled(not (self.busy or missing))
        self.changed.emit()

    def run_operation(self, operation: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Run `operation` with the chooser disabled, and show any error in `status`."""

        async def run_while_busy() -> None:
            self._set_busy(True)
            try:
                await operation()
            except CompanionError as error:
                self.status.show_message(str(error))
            finally:
                self._set_busy(False)

        self._context.run(run_while_busy(), self)

    def _set_busy(self, busy: bool) -> None:
        if not isValid(self):
            return
        self.busy = busy
        self.setEnabled(not busy)
        self._update_buttons()
        if not busy and self.use_button.isEnabled() and self.isVisible():
            self.use_button.setFocus(Qt.FocusReason.MouseFocusReason)

    async def _test_model(self) -> None:
        await self._panel.prepare_model()
        request = self._context.app.models.test_connection(self._draft_choice)
        result = await self.status.track_progress(request, tr("Saying hello to the model…"))
        text = tr("It works. It answered in {seconds:.1f} seconds, and reads up to {context} tokens at once.")
        self.status.show_message(text.format(seconds=result.seconds, context=format_number(result.context)))

    async def _apply_choice(self) -> None:
        await self._panel.prepare_model()
        draft = self._draft_choice
        if not self._is_in_use and not (
            draft.provider is Provider.BUILTIN and self._context.app.models.find_catalogue_model(draft.model)
        ):
            # Test first, so that an unreachable model never replaces a working one.
            request = self._context.app.models.test_connection(draft)
            await self.status.track_progress(request, tr("Saying hello to the model…"))
        values = draft.model_dump(exclude=get_overridden_fields(self._section))
        self._context.app.settings.update_section(self._section, **values)
        self.status.show_message("")
        self.applied.emit()
        if self._section == "chat":
            self._context.run(self._context.app.models.preload_model())
