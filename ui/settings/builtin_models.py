"""The selector for built-in models and local GGUF files."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from companion.core.errors import CompanionError, ModelError, ModelErrorKind
from companion.core.i18n import format_size, tr
from companion.core.settings.models import ModelSettings, Provider
from companion.core.types.models import CatalogueModel
from ui.context import UiContext
from ui.settings.model_status import ModelStatusView
from ui.settings.radio_card import RadioCard
from ui.widgets.buttons import Button, IconButton
from ui.widgets.dialogs import confirm_action, pick_files
from ui.widgets.layout import make_column, make_row
from ui.widgets.text import Label


class _ModelRow(NamedTuple):
    option: RadioCard
    badge: Label
    state: Label
    remove: Button


class BuiltinModelList(QWidget):
    changed = Signal()

    def __init__(self, context: UiContext, status: ModelStatusView) -> None:
        super().__init__()
        self._context = context
        self._models = context.app.models
        self._status = status
        self._file = ""
        self._rows: dict[CatalogueModel, _ModelRow] = {}
        self._has_user_choice = False
        box = make_column()
        for model in self._models.list_catalogue():
            badge, state = Label(tr("Recommended"), "accent"), Label(look="small")
            tooltip = tr("Remove {name}").format(name=model.name)
            remove = IconButton("trash", tooltip, partial(self._on_remove_clicked, model))
            option = RadioCard(model.name, model.description, badge, state, remove)
            option.toggled.connect(self.changed)
            option.clicked.connect(self._keep_selection)
            self._rows[model] = _ModelRow(option, badge, state, remove)
            box.addWidget(option)
        self._file_option = RadioCard("", "")
        self._file_option.toggled.connect(self.changed)
        box.addWidget(self._file_option)
        self._speed_note = Label(look="small", wrap=True)
        self._show_all_button = Button(tr("Other models"), self._show_all_models, "link")
        self._measure_button = Button(tr("Measure this computer"), self._start_measurement, "link")
        file_button = Button(tr("Use a GGUF file of your own…"), lambda: context.run(self._choose_file(), self), "link")
        box.addWidget(self._speed_note)
        box.addLayout(make_row(self._show_all_button, self._measure_button, file_button, None, spacing=16))
        self.setLayout(box)
        self._file_option.hide()
        self._speed_note.hide()
        if not self._models.is_configured:
            self._start_measurement()

    @property
    def choice(self) -> ModelSettings:
        return ModelSettings(provider=Provider.BUILTIN, model=self._selected.id if self._selected else self._file)

    @property
    def missing_model(self) -> CatalogueModel | None:
        return self._selected if self._selected and not self._models.is_downloaded(self._selected) else None

    def set_choice(self, choice: ModelSettings) -> None:
        name = choice.model if choice.provider is Provider.BUILTIN else ""
        if name and not self._models.find_catalogue_model(name):
            self._show_file(Path(name))
        else:
            self._rows[self._models.find_catalogue_model(name) or self._models.suggest_model()].option.setChecked(True)
        self.refresh()

    def refresh(self) -> None:
        settings = self._context.app.settings.current
        recommended_model = self._models.get_recommended_model()
        for model, row in self._rows.items():
            is_downloaded = self._models.is_downloaded(model)
            is_prominent = is_downloaded or model in (recommended_model, self._selected)
            row.option.setVisible(is_prominent or self._show_all_button.isHidden())
            row.option.set_texts(model.name, self._models.describe_model(model))
            row.badge.setVisible(model == recommended_model and not model.only_for_trying)
            row.state.setText(tr("Downloaded") if is_downloaded else format_size(model.size))
            row.remove.setVisible(is_downloaded and model.id not in (settings.chat.model, settings.background.model))

    async def prepare_model(self) -> None:
        """Download the selected model if missing. On failure, offer the best that can be had and raise."""
        if not (model := self.missing_model):
            return
        self._keep_selection()
        try:
            download = self._models.download_model(model, self._status.report_progress)
            await self._status.track_progress(download, tr("Downloading {name}").format(name=model.name))
        except CompanionError as error:
            search = self._models.find_fallback(model, error)
            if not (fallback := await self._status.track_progress(search, tr("Looking for another model…"))):
                raise
            advice = tr("You can take {name} instead.").format(name=fallback.name)
            if isinstance(error, ModelError) and error.error_kind is ModelErrorKind.REFUSED:
                self._rows[fallback].option.setChecked(True)
                raise ModelError(error.message, advice) from error
            # The cause may pass, so the better model stays selected.
            self._show_all_button.hide()
            raise ModelError(str(error), advice) from error
        finally:
            self.refresh()

    @property
    def _selected(self) -> CatalogueModel | None:
        return next((model for model, row in self._rows.items() if row.option.isChecked()), None)

    def _keep_selection(self) -> None:
        self._has_user_choice = True

    def _show_all_models(self) -> None:
        self._show_all_button.hide()
        self.refresh()
        (self._rows[self._selected].option if self._selected else self._file_option).setFocus()

    def _start_measurement(self) -> None:
        self._measure_button.hide()
        self._speed_note.setText(tr("Measuring this computer, to recommend a model…"))
        self._speed_note.show()
        self._context.run(self._measure_machine(), self)

    async def _measure_machine(self) -> None:
        try:
            await self._models.measure_machine()
        except CompanionError as error:
            self._speed_note.setText(str(error))
        else:
            self._speed_note.hide()
        if self._selected and not (self._has_user_choice or self._models.is_configured):
            self._rows[self._models.suggest_model()].option.setChecked(True)
        self._measure_button.show()
        self.refresh()

    def _show_file(self, path: Path) -> None:
        self._file = str(path)
        self._file_option.set_texts(path.name, tr("Your own file. It stays where it is."))
        self._file_option.show()
        self._file_option.setChecked(True)
        self.changed.emit()

    async def _choose_file(self) -> None:
        for path in await pick_files(self, tr("Choose a model"), tr("Models (*.gguf);;All files (*)"), multiple=False):
            self._show_file(path)

    def _on_remove_clicked(self, model: CatalogueModel) -> None:
        async def confirm_and_remove() -> None:
            title = tr("Remove {name}?").format(name=model.name)
            text = tr("To use it again you would have to download {size}.").format(size=format_size(model.size))
            if await confirm_action(self, title, text, tr("Remove")):
                await self._models.remove_model(model)
                self.refresh()
                self.changed.emit()

        self._context.run(confirm_and_remove(), self)
