"""Installs local voices and recognisers, and runs them in worker processes."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from companion.core.errors import ModelError, ModelErrorKind, StorageError
from companion.core.events import Progress, ProgressCallback
from companion.core.i18n import tr
from companion.core.types.voice import AudioClip, SpeechEngine, SpeechModel, VoiceSettings
from companion.providers.local.downloads import download_files, get_repo_directory
from companion.voice import engines
from companion.voice.catalogue import load_recognisers, load_voices
from companion.voice.whisper_conversion import convert_to_ggml
from companion.voice.worker import SpeechWorker

T = TypeVar("T")


class LocalSpeechModels:
    def __init__(self, models_directory: Path) -> None:
        self._directory = models_directory
        self._piper_worker = SpeechWorker()
        self._whisper_worker = SpeechWorker()

    def is_installed(self, model: SpeechModel) -> bool:
        return all(path.is_file() for path in self._get_paths(model))

    def list_missing_models(
        self, settings: VoiceSettings, *, speaking: bool = False, listening: bool = False
    ) -> list[SpeechModel]:
        uses_piper = speaking and settings.engine is SpeechEngine.PIPER
        voice = load_voices().get(settings.piper_voice) if uses_piper else None
        recogniser = load_recognisers().get(settings.recogniser) if listening else None
        return [model for model in (voice, recogniser) if model and not self.is_installed(model)]

    async def install_model(self, model: SpeechModel, on_progress: ProgressCallback) -> None:
        if self.is_installed(model):
            return
        directory = await download_files(model.repo, model.source_files, self._directory, on_progress, model.name)
        if model.files == model.source_files:
            return
        on_progress(Progress(tr("Preparing {name}").format(name=model.name), 0, 0))
        worker = SpeechWorker()
        try:
            await worker.call_function(convert_to_ggml, directory, directory / model.files[0])
        except ChildProcessError as error:
            await self.remove_model(model)
            raise ModelError(tr("The download arrived damaged."), tr("Try again.")) from error
        finally:
            await worker.close()

    async def remove_model(self, model: SpeechModel) -> None:
        for name in (*model.files, *model.source_files):
            path = get_repo_directory(model.repo, self._directory) / name
            try:
                await asyncio.to_thread(path.unlink, missing_ok=True)
            except OSError as error:
                message = tr("{path} can't be removed: {cause}.").format(path=path, cause=error.strerror)
                raise StorageError(message) from error

    async def synthesize_speech(self, voice: str, text: str, speed: float) -> AudioClip:
        """Synthesize `text` with `voice`, which is a catalogue id or a file path."""
        if model := load_voices().get(voice):
            return await self._run_model(self._piper_worker, engines.synthesize_speech, model, text, speed)
        for path in (Path(voice), Path(f"{voice}.json")):
            if not await asyncio.to_thread(path.is_file):
                message = tr("The voice file {path} is missing.").format(path=path)
                raise ModelError(message, tr("A Piper voice is an .onnx file with its .onnx.json beside it."))
        try:
            return await self._piper_worker.call_function(engines.synthesize_speech, Path(voice), text, speed)
        except ChildProcessError as error:
            message = tr("{name} is damaged, or is not a Piper voice.").format(name=Path(voice).name)
            raise ModelError(message, tr("Choose another voice.")) from error

    async def transcribe_clip(self, recogniser: str, clip: AudioClip, language: str) -> str:
        if not (model := load_recognisers().get(recogniser)):
            raise ModelError(tr("No recogniser is chosen."), tr("Choose one in Settings, under Voice."))
        return await self._run_model(self._whisper_worker, engines.transcribe_clip, model, clip, language)

    async def close(self) -> None:
        await self._piper_worker.close()
        await self._whisper_worker.close()

    async def _run_model(
        self, worker: SpeechWorker, function: Callable[..., T], model: SpeechModel, *arguments: object
    ) -> T:
        if not self.is_installed(model):
            message = tr("{name} is not downloaded.").format(name=model.name)
            raise ModelError(message, tr("Download it in Settings, under Voice."), ModelErrorKind.NOT_CONFIGURED)
        try:
            return await worker.call_function(function, self._get_paths(model)[0], *arguments)
        except ChildProcessError as error:
            message = tr("{name} can't be run, and its file may be damaged.").format(name=model.name)
            raise ModelError(message, tr("Remove it in Settings, under Voice, and download it again.")) from error

    def _get_paths(self, model: SpeechModel) -> list[Path]:
        return [get_repo_directory(model.repo, self._directory) / name for name in model.files]
