"""The base class of settings sections, and every section except the model settings."""

from datetime import time
from enum import StrEnum

from pydantic import BaseModel, ConfigDict, Field

from companion.core.i18n import tr


class SettingsSection(BaseModel):
    """Base class of settings sections. The settings form and docs use each field's title and description."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class UserSettings(SettingsSection):
    name: str = Field(default="", max_length=80, title=tr("Your name"), description=tr("What personas call you."))


class ThemeMode(StrEnum):
    SYSTEM = "system"
    LIGHT = "light"
    DARK = "dark"


class AppearanceSettings(SettingsSection):
    theme: ThemeMode = Field(
        default=ThemeMode.SYSTEM, title=tr("Theme"), description=tr("Light, dark, or as the system is.")
    )


class MemorySettings(SettingsSection):
    hot_tokens: int = Field(
        default=800,
        ge=100,
        le=8000,
        title=tr("Room for hot memories"),
        description=tr("Tokens of memory that go into every prompt. A small model gets less."),
    )
    ask_first: bool = Field(
        default=False,
        title=tr("Ask before remembering"),
        description=tr("New memories wait for your yes before they are used."),
    )


class EmbedderKind(StrEnum):
    ENGLISH = "english"
    MULTILINGUAL = "multilingual"


class RecallSettings(SettingsSection):
    limit: int = Field(
        default=10,
        ge=1,
        le=50,
        title=tr("Things recalled for a reply"),
        description=tr("The most old messages and memories that are brought to mind at once."),
    )
    embedder: EmbedderKind = Field(
        default=EmbedderKind.ENGLISH,
        title=tr("Recall by meaning in"),
        description=tr(
            "English is small and quick. Multilingual knows about 50 languages and is a 480 MB download. "
            "Exact words are found in any language with either."
        ),
    )


class ConsolidationSettings(SettingsSection):
    idle_minutes: int = Field(
        default=30,
        ge=1,
        le=1440,
        title=tr("Quiet minutes before thinking back"),
        description=tr("After this long with no message, the conversation is turned into memories."),
    )
    slow_cycle: bool = Field(
        default=True,
        title=tr("Keep thinking while you are away"),
        description=tr(
            "The persona writes topic pages, describes the people that you mention and thinks of its own part."
        ),
    )


class ProactiveSettings(SettingsSection):
    per_day: int = Field(
        default=3,
        ge=1,
        le=5,
        title=tr("Most messages a day"),
        description=tr("From all personas together. Reminders that you ask for don't count."),
    )
    quiet_from: time = Field(
        default=time(23), title=tr("Quiet from"), description=tr("No persona writes first after this.")
    )
    quiet_until: time = Field(
        default=time(7), title=tr("Quiet until"), description=tr("No persona writes first before this.")
    )
    stay_in_tray: bool = Field(
        default=False,
        title=tr("Keep running when the window is closed"),
        description=tr("Companion waits in the tray, where there is one, so that reminders come on time."),
    )
    start_at_login: bool = Field(
        default=False, title=tr("Start when I log in"), description=tr("Companion opens by itself.")
    )
    notify: bool = Field(
        default=False,
        title=tr("Show notifications"),
        description=tr("For a message that comes while the window is not in front."),
    )
    hide_text: bool = Field(
        default=False,
        title=tr("Hide the text in notifications"),
        description=tr("They say only that there is a message."),
    )
