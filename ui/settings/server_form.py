"""The form for a model server's URL, API key and model. It sends requests only on user action."""

from collections.abc import Callable, Coroutine
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QGridLayout, QLineEdit, QSizePolicy

from companion.core.errors import CompanionError
from companion.core.i18n import tr, trn
from companion.core.settings.models import ModelSettings, Provider
from companion.core.types.locality import Locality, LocalityChanged
from companion.core.types.models import DEFAULT_BASE_URLS
from ui.context import UiContext
from ui.settings.model_status import ModelStatusView
from ui.widgets.buttons import Button
from ui.widgets.layout import CardFrame, make_row
from ui.widgets.text import Label

OperationRunner = Callable[[Callable[[], Coroutine[Any, Any, None]]], None]


class ModelServerForm(CardFrame):
    changed = Signal()

    def __init__(
        self, context: UiContext, provider: Provider, status: ModelStatusView, run: OperationRunner, overrides: set[str]
    ) -> None:
        super().__init__(spacing=12)
        self._context = context
        self._models = context.app.models
        self._provider = provider
        self._status = status
        self._address = QLineEdit(placeholderText=DEFAULT_BASE_URLS[provider])
        self._key = QLineEdit(echoMode=QLineEdit.EchoMode.Password)
        self._model = QComboBox(editable=True, insertPolicy=QComboBox.InsertPolicy.NoInsert)
        self._model.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self._delete_key_button = Button(tr("Forget key"), lambda: run(self._delete_key))
        self._privacy_label = Label(look="small", wrap=True)
        self._address.setEnabled("url" not in overrides)
        self._model.setEnabled("model" not in overrides)
        model_row = make_row(self._model, Button(tr("List models"), lambda: run(self._list_models)))
        model_row.setStretch(0, 1)
        grid = QGridLayout()
        grid.setHorizontalSpacing(16)
        grid.setVerticalSpacing(8)
        key_row = make_row(self._key, self._delete_key_button)
        rows = {tr("Address"): make_row(self._address), tr("Key"): key_row, tr("Model"): model_row}
        for index, (title, fields) in enumerate(rows.items()):
            (self._address, self._key, self._model)[index].setAccessibleName(title)
            grid.addWidget(Label(title), index, 0)
            grid.addLayout(fields, index, 1)
        self.body.addLayout(grid)
        self.body.addWidget(self._privacy_label)
        self._show_key_state(False)
        self._on_edited()
        for signal in (self._address.textChanged, self._key.textChanged, self._model.editTextChanged):
            signal.connect(self._on_edited)
        self._address.editingFinished.connect(self.refresh)
        context.subscribe(LocalityChanged, lambda _: self._on_edited(), self)

    @property
    def choice(self) -> ModelSettings:
        url, model = self._address.text().strip(), self._model.currentText().strip()
        return ModelSettings(provider=self._provider, url=url, model=model)

    @property
    def has_new_key(self) -> bool:
        return bool(self._key.text().strip())

    def set_choice(self, choice: ModelSettings) -> None:
        if choice.provider is self._provider:
            self._address.setText(choice.url)
            self._model.setEditText(choice.model)

    def refresh(self) -> None:
        self._context.run(self._load_key_state(), self)

    async def prepare_model(self) -> None:
        self._models.get_host(self.choice)  # Validates the URL.
        if self.has_new_key:
            await self._models.set_key(self.choice, self._key.text())
            self._key.clear()
            self._show_key_state(True)

    def _on_edited(self) -> None:
        try:
            host = self._models.get_host(self.choice)
        except CompanionError as error:
            note = error.advice
        else:
            remote = tr("Your messages, and the memories that go with them, are sent through {host}.").format(host=host)
            note = {
                Locality.LOCAL: tr("This model runs on your computer, so your words stay here."),
                Locality.UNVERIFIED: tr("This server is on your computer, but it may pass your words on to another."),
            }.get(self._models.get_locality(self.choice), remote)
        self._privacy_label.setText(note)
        self.changed.emit()

    async def _load_key_state(self) -> None:
        try:
            self._show_key_state(await self._models.has_key(self.choice))
        except CompanionError:
            # The URL is incomplete, which `_privacy_label` already reports.
            self._show_key_state(False)

    def _show_key_state(self, has_key: bool) -> None:
        hint = tr("A key is set") if has_key else tr("If it needs one. Kept in your system's keyring")
        self._key.setPlaceholderText(hint)
        self._delete_key_button.setVisible(has_key)

    async def _delete_key(self) -> None:
        await self._models.set_key(self.choice, "")
        await self._load_key_state()
        from_environment = await self._models.has_key(self.choice)
        message = tr("This key is set by the environment.") if from_environment else tr("The key is forgotten.")
        self._status.show_message(message)

    async def _list_models(self) -> None:
        await self.prepare_model()
        request = self._models.list_server_models(self.choice)
        names = await self._status.track_progress(request, tr("Asking the server…"))
        current_name = self.choice.model
        self._model.clear()
        self._model.addItems(names)
        self._model.setEditText(current_name or (names[0] if len(names) == 1 else ""))
        message = trn(
            "The server has {count} model.", "The server has {count} models. Choose one from the list.", len(names)
        )
        self._status.show_message(message.format(count=len(names)) if names else tr("The server has no models yet."))
