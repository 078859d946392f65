"""Widgets that create, preview, select and delete Fish Audio voice clones."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from PySide6.QtWidgets import QCheckBox, QLineEdit, QListWidget, QWidget
from shiboken6 import isValid

from companion.core.errors import CompanionError
from companion.core.i18n import tr
from companion.core.types.voice import AUDIO_SUFFIXES, AudioClip, VoiceClone, VoiceSettings
from ui.context import UiContext
from ui.settings.model_status import ModelStatusView
from ui.voice.recorder import ClipRecorder
from ui.widgets.buttons import Button
from ui.widgets.dialogs import StandardDialog, confirm_action, pick_files, run_dialog
from ui.widgets.layout import make_column, make_row
from ui.widgets.text import Label

LIST_HEIGHT = 112


class VoiceClonePanel(QWidget):
    """Lists and manages voice clones. It sends no request until the user clicks a button."""

    def __init__(self, context: UiContext, preview: Callable[[VoiceSettings], Awaitable[object]]) -> None:
        super().__init__()
        self._context = context
        self._voice = context.app.voice
        self._preview = preview
        self._clones: list[VoiceClone] = []
        self._status = ModelStatusView()
        self._list = _create_list_widget(tr("Cloned voices"))
        self._list_section = QWidget()
        actions = {tr("Try"): self._preview_clone, tr("Use"): self._use_clone, tr("Delete"): self._delete_clone}
        buttons = map(self._create_button, actions, actions.values())
        self._list_section.setLayout(make_column(self._list, make_row(None, *buttons)))
        self._list_section.hide()
        actions = {tr("List my clones"): self._load_clones, tr("Clone a voice…"): self._create_clone}
        buttons = map(self._create_button, actions, actions.values())
        self.setLayout(make_column(make_row(None, *buttons), self._status, self._list_section))

    def _create_button(self, text: str, action: Callable[[VoiceSettings], Awaitable[None]]) -> Button:
        async def run_action() -> None:
            await action(await self._voice.get_choice(self._context.persona.id))

        return Button(text, lambda: self._context.run(run_action(), self))

    @property
    def _selected_clone(self) -> VoiceClone:
        return self._clones[self._list.currentRow()]

    def _show_clones(self, clones: list[VoiceClone]) -> None:
        self._clones = clones
        self._list.clear()
        pending_label = tr("{name} (not ready)")
        self._list.addItems([item.name if item.is_ready else pending_label.format(name=item.name) for item in clones])
        self._list.setCurrentRow(0)
        self._list_section.setVisible(bool(clones))
        self._status.show_message("" if clones else tr("You have no cloned voices."))

    async def _load_clones(self, settings: VoiceSettings) -> None:
        request = self._voice.list_clones(settings)
        self._show_clones(await self._status.track_progress(request, tr("Asking the server…")))

    async def _create_clone(self, settings: VoiceSettings) -> None:
        dialog = CloneDialog(self._context, settings, self)
        if await run_dialog(dialog) and dialog.created_clone:
            self._show_clones([dialog.created_clone, *self._clones])

    async def _preview_clone(self, settings: VoiceSettings) -> None:
        await self._preview(settings.model_copy(update={"fish_voice": self._selected_clone.id}))

    async def _use_clone(self, _: VoiceSettings) -> None:
        clone = self._selected_clone
        await self._voice.update_choice(self._context.persona.id, fish_voice=clone.id)
        self._status.show_message(tr("{name} is now the voice.").format(name=clone.name))

    async def _delete_clone(self, settings: VoiceSettings) -> None:
        clone = self._selected_clone
        text = tr("{name} is deleted from your Fish Audio account for good.").format(name=clone.name)
        if await confirm_action(self, tr("Delete this voice?"), text, tr("Delete")):
            await self._status.track_progress(self._voice.delete_clone(settings, clone.id), tr("Asking the server…"))
            self._show_clones([item for item in self._clones if item != clone])


class CloneDialog(StandardDialog):
    """Collects samples for a clone. It stays open on failure, so that the recordings are not lost."""

    def __init__(self, context: UiContext, settings: VoiceSettings, parent: QWidget) -> None:
        super().__init__(parent, tr("Clone a voice"), action=tr("Clone"))
        self.created_clone: VoiceClone | None = None
        self._context = context
        self._settings = settings
        self._samples: list[Path | AudioClip] = []
        self._name_field = QLineEdit(placeholderText=tr("Name of the voice"), maxLength=100)
        self._name_field.setAccessibleName(tr("Name of the voice"))
        self._list = _create_list_widget(tr("Samples"))
        self._consent_checkbox = QCheckBox(tr("This is my voice, or its owner allows me to clone it"))
        self._status = ModelStatusView()
        self._recorder = ClipRecorder(context, self, tr("Record"), self._add_recording)
        add_button = Button(tr("Add files…"), lambda: context.run(self._add_files(), self))
        description = tr("Give half a minute or more of one person talking. The samples are sent to {address}.")
        buttons = make_row(self._recorder.button, add_button, Button(tr("Remove"), self._remove_sample), None)
        label = Label(description.format(address=settings.fish_url), "dim", wrap=True)
        parts = label, self._name_field, self._list, buttons
        self.body.addLayout(make_column(*parts, self._recorder.bar, self._consent_checkbox, self._status, spacing=12))
        self._name_field.textChanged.connect(self._update_action_button)
        self._consent_checkbox.toggled.connect(self._update_action_button)
        self._update_action_button()

    def accept(self) -> None:
        self._context.run(self._create_clone(), self)

    async def _create_clone(self) -> None:
        name, has_right = self._name_field.text().strip(), self._consent_checkbox.isChecked()
        request = self._context.app.voice.create_clone(self._settings, name, tuple(self._samples), has_right=has_right)
        self.action_button.setEnabled(False)
        try:
            self.created_clone = await self._status.track_progress(request, tr("Cloning…"))
        except CompanionError as error:
            self._status.show_message(str(error))
        else:
            super().accept()
        finally:
            if isValid(self):
                self._update_action_button()

    async def _add_recording(self, clip: AudioClip) -> None:
        has_speech = await asyncio.to_thread(self._context.app.voice.has_voice, clip)
        self._status.show_message("" if has_speech else tr("No words were heard."))
        if has_speech:
            self._add_sample(clip, tr("Recording, {seconds:.0f} s").format(seconds=clip.duration_seconds))

    async def _add_files(self) -> None:
        filters = tr("Sound files ({patterns})").format(patterns=" ".join(f"*{suffix}" for suffix in AUDIO_SUFFIXES))
        for path in await pick_files(self, tr("Add samples"), filters):
            self._add_sample(path, path.name)

    def _add_sample(self, sample: Path | AudioClip, name: str) -> None:
        self._samples.append(sample)
        self._list.addItem(name)
        self._list.setCurrentRow(len(self._samples) - 1)
        self._update_action_button()

    def _remove_sample(self) -> None:
        if (index := self._list.currentRow()) >= 0:
            del self._samples[index]
            self._list.takeItem(index)
            self._update_action_button()

    def _update_action_button(self) -> None:
        has_input = bool(self._name_field.text().strip() and self._samples)
        self.action_button.setEnabled(has_input and self._consent_checkbox.isChecked())


def _create_list_widget(name: str) -> QListWidget:
    list_widget = QListWidget()
    list_widget.setAccessibleName(name)
    list_widget.setMaximumHeight(LIST_HEIGHT)
    return list_widget
