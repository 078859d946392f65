"""The Voice settings page for the current persona."""

from pathlib import Path

from PySide6.QtCore import QLocale
from PySide6.QtGui import QHideEvent
from PySide6.QtWidgets import QWidget

from companion.core.errors import CompanionError
from companion.core.i18n import tr
from companion.core.types.locality import Locality
from companion.core.types.voice import (
    HOSTED_RECOGNISER,
    AudioClip,
    SpeechEngine,
    SpeechModel,
    VoiceSettings,
    VoiceSettingsChanged,
)
from ui.context import UiContext
from ui.labels import get_label
from ui.settings.editors import SettingEditor
from ui.settings.form import build_action_row, build_group
from ui.settings.model_status import ModelStatusView
from ui.voice import devices, system_voices
from ui.voice.clones import VoiceClonePanel
from ui.voice.devices import AudioDeviceKind
from ui.voice.downloads import download_model, ensure_models
from ui.voice.languages import get_language_names, resolve_language
from ui.voice.recorder import ClipRecorder
from ui.voice.settings_rows import DynamicMenu, VoiceKeyRow, VoiceSettingRow
from ui.voice.speech_player import SpeechPlayer
from ui.widgets.buttons import Button
from ui.widgets.dialogs import pick_files
from ui.widgets.layout import CardFrame, LayoutItem, make_column
from ui.widgets.reloader import DataReloader
from ui.widgets.text import Label, StatusLabel

SPEEDS = (0.5, 0.75, 0.9, 1.0, 1.1, 1.25, 1.5, 2.0)


def build_voice_page(context: UiContext) -> list[LayoutItem]:
    return [VoiceSettingsPage(context)]


class VoiceSettingsPage(QWidget):
    def __init__(self, context: UiContext) -> None:
        super().__init__()
        self._context = context
        self._voice = context.app.voice
        self._player = SpeechPlayer.get_instance(context)
        self._settings = VoiceSettings()
        self._rows: dict[str, VoiceSettingRow] = {}
        self._engine_sections: dict[SpeechEngine | str, QWidget] = {}
        self._key_rows: dict[SpeechEngine | str, VoiceKeyRow] = {}
        self._privacy_label = Label(look="dim", wrap=True)
        self._error_note = StatusLabel()
        self._output_status, self._input_status = ModelStatusView(), ModelStatusView()
        self._device_menus = {kind: DynamicMenu({}, lambda _: tr("Unplugged")) for kind in AudioDeviceKind}
        self._system_voice_menu = DynamicMenu({"": tr("The system's choice")})
        self._voice_button = Button("", lambda: context.run(self._toggle_model(self._piper_model, self._output_status)))
        self._model_button = Button(
            "", lambda: context.run(self._toggle_model(self._whisper_model, self._input_status))
        )
        self._preview_button = Button(
            tr("Preview"), lambda: context.run(self.toggle_preview(self._settings)), icon_name="speaker"
        )
        self._recorder = ClipRecorder(context, self, tr("Test"), self._show_transcript)
        speech_group = build_group(tr("Speaking"), self._build_speech_card())
        recognition_group = build_group(tr("Listening"), self._build_recognition_card())
        header = make_column(self._privacy_label, self._error_note)
        self.setLayout(make_column(header, speech_group, recognition_group, spacing=24))
        self._update_widgets()
        self._reloader = DataReloader(context, self, self._load_settings)
        context.subscribe(VoiceSettingsChanged, self._on_settings_changed, self)
        self._player.changed.connect(self._update_preview_button)

    async def toggle_preview(self, settings: VoiceSettings) -> None:
        if self._player.is_busy:
            self._player.stop()
        elif await ensure_models(self._context, self._output_status, settings, speaking=True):
            self._update_widgets()
            greeting = tr("Hello, I'm {name}. This is how I sound.").format(name=self._context.persona.name)
            self._player.play_text(settings, greeting)

    def hideEvent(self, event: QHideEvent) -> None:
        # While the page is hidden, devices can change and the chat can download a voice.
        self._reloader.invalidate()

    @property
    def _piper_model(self) -> SpeechModel | None:
        return self._voice.get_voices().get(self._settings.piper_voice)

    @property
    def _whisper_model(self) -> SpeechModel | None:
        return self._voice.get_recognisers().get(self._settings.recogniser)

    def _build_speech_card(self) -> CardFrame:
        context, add_row = self._context, self._add_row
        voice_names = {model.id: model.name for model in self._voice.get_voices().values()}
        piper_menu = DynamicMenu(voice_names, lambda path: Path(path).name)
        file_button = Button(tr("My own file…"), lambda: context.run(self._pick_voice_file(), self))
        speed_menu = DynamicMenu({speed: f"{QLocale().toString(speed)}×" for speed in SPEEDS})
        openai_rows = add_row("speech_url"), self._add_key_row(SpeechEngine.OPENAI, "speech_url")
        fish_rows = add_row("fish_url"), self._add_key_row(SpeechEngine.FISH, "fish_url"), add_row("fish_voice")
        return CardFrame(
            add_row("when"),
            add_row("engine"),
            self._add_section(SpeechEngine.PIPER, add_row("piper_voice", piper_menu, file_button, self._voice_button)),
            self._add_section(SpeechEngine.SYSTEM, add_row("system_voice", self._system_voice_menu)),
            self._add_section(SpeechEngine.OPENAI, *openai_rows, add_row("speech_model"), add_row("speech_voice")),
            self._add_section(SpeechEngine.FISH, *fish_rows, VoiceClonePanel(context, self.toggle_preview)),
            add_row("speed", speed_menu),
            add_row("speaker", self._device_menus[AudioDeviceKind.SPEAKER]),
            build_action_row(tr("Hear the voice"), tr("A short greeting, as it is set here."), self._preview_button),
            self._output_status,
            spacing=16,
        )

    def _build_recognition_card(self) -> CardFrame:
        add_row = self._add_row
        model_names = {model.id: model.name for model in self._voice.get_recognisers().values()}
        model_menu = DynamicMenu(model_names | {HOSTED_RECOGNISER: get_label(SpeechEngine.OPENAI)})
        key_row = self._add_key_row(HOSTED_RECOGNISER, "transcription_url")
        return CardFrame(
            add_row("recogniser", model_menu, self._model_button),
            self._add_section(HOSTED_RECOGNISER, add_row("transcription_url"), key_row, add_row("transcription_model")),
            add_row("language", DynamicMenu(get_language_names())),
            add_row("microphone", self._device_menus[AudioDeviceKind.MICROPHONE]),
            add_row("headphones"),
            build_action_row(
                tr("Test the microphone"), tr("Say something, and see what is heard."), self._recorder.button
            ),
            self._recorder.bar,
            self._input_status,
            spacing=16,
        )

    def _add_row(self, name: str, editor: SettingEditor | None = None, *buttons: QWidget) -> VoiceSettingRow:
        return self._rows.setdefault(name, VoiceSettingRow(self._context, name, editor, *buttons))

    def _add_key_row(self, kind: SpeechEngine | str, url_field: str) -> VoiceKeyRow:
        return self._key_rows.setdefault(kind, VoiceKeyRow(self._context, lambda: getattr(self._settings, url_field)))

    def _add_section(self, kind: SpeechEngine | str, *parts: LayoutItem) -> QWidget:
        self._engine_sections[kind] = section = QWidget()
        section.setLayout(make_column(*parts, spacing=16))
        return section

    def _on_settings_changed(self, event: VoiceSettingsChanged) -> None:
        if event.persona_id == self._context.persona.id:
            self._settings = event.settings
            self._reloader.force_reload()

    async def _load_settings(self) -> None:
        self._settings = settings = await self._voice.get_choice(self._context.persona.id)
        self._update_widgets()
        default_option, error_text = {"": tr("The system's choice")}, ""
        for kind in self._key_rows.keys() & {settings.engine, settings.recogniser}:
            await self._key_rows[kind].refresh_status()
        try:
            for device_kind, menu in self._device_menus.items():
                menu.set_choices(default_option | await devices.list_device_names(device_kind))
                menu.show_value(getattr(settings, device_kind.value))
            if settings.engine is SpeechEngine.SYSTEM:
                names = await system_voices.list_voice_names()
                self._system_voice_menu.set_choices(default_option | {name: name for name in names})
            error_text = " ".join(devices.list_device_problems([settings]))
        except CompanionError as error:
            error_text = str(error)
        self._error_note.set_status(error_text)
        self._update_widgets()

    def _update_widgets(self) -> None:
        settings = self._settings
        local_text = tr("This is for {name}. Speech and listening stay on this computer.")
        remote_text = tr("This is for {name}. Your voice or the replies are sent to the server that you choose below.")
        template = local_text if self._voice.get_locality(settings) is Locality.LOCAL else remote_text
        self._privacy_label.setText(template.format(name=self._context.persona.name))
        for row in self._rows.values():
            row.show_settings(settings)
        for kind, section in self._engine_sections.items():
            section.setVisible(kind in (settings.engine, settings.recogniser))
        self._rows["speaker"].setHidden(settings.engine is SpeechEngine.SYSTEM)
        for button, model in ((self._voice_button, self._piper_model), (self._model_button, self._whisper_model)):
            button.setVisible(model is not None)
            if model:
                download_text = tr("Get ({size} MB)").format(size=model.megabytes)
                button.setText(tr("Remove") if self._voice.is_downloaded(model) else download_text)

    def _update_preview_button(self) -> None:
        self._preview_button.setText(tr("Stop") if self._player.is_busy else tr("Preview"))

    async def _toggle_model(self, model: SpeechModel | None, status: ModelStatusView) -> None:
        if model and self._voice.is_downloaded(model):
            await self._voice.remove_model(model)
        elif model:
            await download_model(self._context, status, model)
        self._update_widgets()

    async def _pick_voice_file(self) -> None:
        for path in await pick_files(self, tr("Choose a Piper voice"), tr("Piper voices (*.onnx)"), multiple=False):
            warm_up = self._voice.preload_models(VoiceSettings(piper_voice=str(path)), speaking=True)
            await self._output_status.track_progress(warm_up, tr("Checking the voice…"))
            await self._voice.update_choice(self._context.persona.id, piper_voice=str(path))

    async def _show_transcript(self, clip: AudioClip) -> None:
        settings, status = self._settings, self._input_status
        if self.isVisible() and await ensure_models(self._context, status, settings, listening=True):
            self._update_widgets()
            transcription = self._voice.transcribe_clip(resolve_language(settings), clip)
            text = await status.track_progress(transcription, tr("Writing down your words…"))
            status.show_message(tr("Heard: {words}").format(words=text) if text else tr("No words were heard."))
