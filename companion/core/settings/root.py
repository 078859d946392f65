"""The root settings model. Environment variables (COMPANION_SECTION__FIELD) override stored values."""

from pydantic import Field
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from companion.core.i18n import tr
from companion.core.settings.models import BackgroundSettings, ChatSettings
from companion.core.settings.sections import (
    AppearanceSettings,
    ConsolidationSettings,
    MemorySettings,
    ProactiveSettings,
    RecallSettings,
    UserSettings,
)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="COMPANION_", env_nested_delimiter="__", frozen=True)

    user: UserSettings = Field(default=UserSettings(), title=tr("You"))
    chat: ChatSettings = Field(default=ChatSettings(), title=tr("Chat model"))
    background: BackgroundSettings = Field(default=BackgroundSettings(), title=tr("Background work"))
    memory: MemorySettings = Field(default=MemorySettings(), title=tr("Memory"))
    recall: RecallSettings = Field(default=RecallSettings(), title=tr("Recall"))
    consolidation: ConsolidationSettings = Field(default=ConsolidationSettings(), title=tr("Thinking back"))
    speaking_first: ProactiveSettings = Field(default=ProactiveSettings(), title=tr("Speaking first"))
    appearance: AppearanceSettings = Field(default=AppearanceSettings(), title=tr("Appearance"))

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings
