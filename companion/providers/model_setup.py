"""Selects, downloads, preloads and tests chat models."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from companion.core.errors import CompanionError, ModelError, ModelErrorKind
from companion.core.events import ProgressCallback
from companion.core.i18n import tr
from companion.core.ports import ChatRequest, PromptMessage
from companion.core.settings.file import SettingsFile
from companion.core.settings.models import ModelSettings, Provider
from companion.core.types.models import CatalogueModel, MachineSpeed
from companion.providers.chat.structured import collect_response
from companion.providers.local import catalogue, speed_probe
from companion.providers.manager import ModelManager

_GREETING = (PromptMessage("system", "Answer in one word."), PromptMessage("user", "Say hello."))


@dataclass(frozen=True)
class ConnectionTestResult:
    """The context size in tokens and the response time measured by a connection test."""

    context: int
    seconds: float


class ModelSetup:
    def __init__(self, models: ModelManager, settings: SettingsFile, directory: Path) -> None:
        self._models = models
        self._settings = settings
        self._directory = directory
        self._speed: MachineSpeed | None = None

    def is_downloaded(self, model: CatalogueModel) -> bool:
        return catalogue.get_model_path(model, self._directory).is_file()

    async def measure_machine(self) -> None:
        """Measure this computer's speed, which recommendations and descriptions then use. Raises CompanionError."""
        async with self._models.pause_background():
            self._speed = await speed_probe.measure_speed()

    def get_recommended_model(self) -> CatalogueModel:
        return catalogue.get_recommended_model(self._speed)

    def describe_model(self, model: CatalogueModel) -> str:
        return f"{model.description} {self._speed.describe_model(model)}" if self._speed else model.description

    def suggest_model(self) -> CatalogueModel:
        """Return the best downloaded non-trial model that fits in RAM, or else the recommended model."""
        models = (model for model in catalogue.list_fitting_models() if not model.only_for_trying)
        return next(filter(self.is_downloaded, models), self.get_recommended_model())

    async def find_fallback(self, model: CatalogueModel, error: CompanionError) -> CatalogueModel | None:
        """Return the best model below `model` that may be obtainable after its download failed with `error`."""
        is_offline = isinstance(error, ModelError) and error.error_kind is ModelErrorKind.UNREACHABLE
        for candidate in catalogue.list_fitting_models():
            if candidate.billions < model.billions and (
                self.is_downloaded(candidate) or not (is_offline or await catalogue.is_refused(candidate))
            ):
                return candidate
        return None

    async def download_model(self, model: CatalogueModel, on_progress: ProgressCallback | None = None) -> None:
        await catalogue.install_model(model, self._directory, on_progress)

    async def remove_model(self, model: CatalogueModel) -> None:
        await self._models.unload_model(model.id)
        await catalogue.remove_model(model, self._directory)

    async def ensure_model(self, on_progress: ProgressCallback | None, on_notice: Callable[[str], None]) -> None:
        """Download a built-in model if needed. If none is configured, fall back to the next best when one fails."""
        chat = self._settings.current.chat
        if self._models.is_configured:
            if chat.provider is Provider.BUILTIN and (selected_model := catalogue.find_catalogue_model(chat.model)):
                await self.download_model(selected_model, on_progress)
            return
        try:
            await self.measure_machine()
        except CompanionError as error:
            # This kind means that no built-in model can run here.
            if isinstance(error, ModelError) and error.error_kind is ModelErrorKind.NOT_CONFIGURED:
                raise
        model, is_lasting_choice = self.suggest_model(), True
        while True:
            try:
                await self.download_model(model, on_progress)
                break
            except CompanionError as error:
                if not (fallback := await self.find_fallback(model, error)):
                    raise
                on_notice(tr("{problem} Trying {name} instead.").format(problem=error.message, name=fallback.name))
                is_lasting_choice &= isinstance(error, ModelError) and error.error_kind is ModelErrorKind.REFUSED
                model = fallback
        template = tr("Using {name}. {description}") if is_lasting_choice else tr("Using {name} for now. {description}")
        on_notice(template.format(name=model.name, description=self.describe_model(model)))
        if is_lasting_choice:
            self._settings.update_section("chat", model=model.id)
        else:
            self._models.temporary_model = model.id

    async def preload_model(self) -> None:
        """Load the chat model before the first message. Raises ModelError on failure."""
        if self._models.is_configured:
            await (await self._models.get_chat_model()).get_context_size()

    async def test_connection(self, choice: ModelSettings) -> ConnectionTestResult:
        """Send a greeting to the model `choice`. Raises ModelError if it does not respond."""
        async with self._models.pause_background(), self._models.acquire_model(choice):
            model = self._models.get_metered_model(choice, "connection test")
            context = await model.get_context_size()
            start_time = time.monotonic()
            await collect_response(model, ChatRequest(messages=_GREETING, max_tokens=16))
            return ConnectionTestResult(context, time.monotonic() - start_time)
