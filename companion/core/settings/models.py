from enum import StrEnum

from pydantic import Field

from companion.core.i18n import tr
from companion.core.settings.sections import SettingsSection


class Provider(StrEnum):
    BUILTIN = "builtin"
    OLLAMA = "ollama"
    OPENAI = "openai"
    ANTHROPIC = "anthropic"


class ModelSettings(SettingsSection):
    provider: Provider = Field(default=Provider.BUILTIN, title=tr("Runs on"), description=tr("Where the model runs."))
    url: str = Field(default="", title=tr("Address"), description=tr("Empty for the usual address."))
    model: str = Field(default="", title=tr("Model"), description=tr("The model's name or file."))
    context: int | None = Field(
        default=None,
        ge=512,
        le=2_000_000,
        title=tr("Context size"),
        description=tr("The most tokens that the model reads at once. Empty to ask the model."),
    )
    prompt_price: float | None = Field(
        default=None,
        ge=0,
        le=100_000,
        title=tr("Price of reading"),
        description=tr("What you pay for a million tokens in, in your own currency."),
    )
    reply_price: float | None = Field(
        default=None,
        ge=0,
        le=100_000,
        title=tr("Price of writing"),
        description=tr("What you pay for a million tokens out."),
    )


class ChatSettings(ModelSettings):
    reply_tokens: int = Field(
        default=1024, ge=16, le=100_000, title=tr("Longest reply"), description=tr("Tokens kept free for the reply.")
    )


class BackgroundSettings(ModelSettings):
    """Until a model is named here, the chat model does the background work too."""

    daily_tokens: int = Field(
        default=200_000,
        ge=0,
        le=1_000_000_000,
        title=tr("Daily cap in tokens"),
        description=tr("Background work past this waits for tomorrow. Your chats are never capped."),
    )
    daily_cost: float | None = Field(
        default=None,
        ge=0,
        le=100_000,
        title=tr("Daily cap in money"),
        description=tr("The same, counted at the prices that you gave."),
    )
