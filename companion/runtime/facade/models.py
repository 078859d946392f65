"""Facade for selecting, downloading and testing chat models, and for their token usage."""

from datetime import date, timedelta

from companion.core.settings.file import SettingsChanged
from companion.core.settings.models import ModelSettings
from companion.core.types.locality import Locality, LocalityChanged
from companion.core.types.models import DailyUsage
from companion.providers.addresses import get_base_url, get_host
from companion.providers.factory import list_server_models
from companion.providers.local import catalogue
from companion.providers.model_setup import ModelSetup
from companion.providers.reply_style import may_retract_reply
from companion.providers.usage import list_usage_since
from companion.runtime.loops.loop import BackgroundLoop
from companion.runtime.wiring.services import AppServices

LOCALITY_SECONDS = 20
"""The interval between probes of a loopback server, whose model can be replaced under the same name."""


class ModelFacade:
    def __init__(self, services: AppServices) -> None:
        self._services = services
        self._models = services.models
        setup = ModelSetup(services.models, services.settings, services.paths.models)
        self.is_downloaded = setup.is_downloaded
        self.suggest_model = setup.suggest_model
        self.download_model = setup.download_model
        self.remove_model = setup.remove_model
        self.ensure_model = setup.ensure_model
        self.preload_model = setup.preload_model
        self.test_connection = setup.test_connection
        self.list_catalogue = catalogue.load_catalogue
        self.find_catalogue_model = catalogue.find_catalogue_model
        self.get_recommended_model = setup.get_recommended_model
        self.measure_machine = setup.measure_machine
        self.describe_model = setup.describe_model
        self.find_fallback = setup.find_fallback
        self.get_locality = services.models.get_locality
        release_loop = BackgroundLoop(self._models.release_unused, timedelta(days=1).total_seconds(), services.events)
        self.loops = (release_loop, BackgroundLoop(self.refresh_locality, LOCALITY_SECONDS, services.events))
        services.events.subscribe(SettingsChanged, self._wake_loops)

    @property
    def locality(self) -> Locality:
        return self._models.locality

    @property
    def is_configured(self) -> bool:
        return self._models.is_configured

    @property
    def today(self) -> date:
        return self._models.today

    async def refresh_locality(self) -> None:
        if await self._models.refresh_localities():
            self._services.events.publish(LocalityChanged())

    async def may_retract_reply(self) -> bool:
        """Return whether the chat model's streamed text may turn out to be reasoning."""
        return await self._services.db.read(may_retract_reply, self._services.settings.current.chat)

    def get_host(self, choice: ModelSettings) -> str:
        """Raises ModelError if `choice.url` is invalid."""
        return get_host(get_base_url(choice))

    async def list_server_models(self, choice: ModelSettings) -> list[str]:
        return await list_server_models(choice, self._models.keys)

    async def has_key(self, choice: ModelSettings) -> bool:
        return bool(await self._models.keys.get_key(get_base_url(choice)))

    async def set_key(self, choice: ModelSettings, key: str) -> None:
        """Store `key` for the address of `choice` only. An empty `key` deletes the stored one."""
        await self._models.keys.set_key(get_base_url(choice), key)

    def _wake_loops(self, _: SettingsChanged) -> None:
        for loop in self.loops:
            loop.request_run()

    async def get_usage(self, days: int) -> list[DailyUsage]:
        return await self._services.db.read(list_usage_since, self.today - timedelta(days=days - 1))
