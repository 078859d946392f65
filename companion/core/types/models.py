"""Value types for chat models and their token usage."""

from dataclasses import dataclass
from datetime import date

from companion.core.i18n import tr, trn
from companion.core.settings.models import Provider

TURN_PROMPT_TOKENS = 200
"""The assumed size of the part of a turn's prompt that is not cached."""
WORDS_PER_TOKEN = 0.75
FAST_WORDS_PER_SECOND = 15

DEFAULT_BASE_URLS = {
    Provider.OLLAMA: "http://127.0.0.1:11434",
    Provider.OPENAI: "https://api.openai.com/v1",
    Provider.ANTHROPIC: "https://api.anthropic.com",
}


@dataclass(frozen=True, kw_only=True)
class OriginalWeights:
    """The maker's safetensors of a model, and the name of the GGUF file that is converted from them."""

    repo: str
    source_files: tuple[str, ...]
    converted_file: str


@dataclass(frozen=True, kw_only=True)
class CatalogueModel:
    id: str
    name: str
    repo: str
    file: str
    size: int
    """Download size in bytes."""
    billions: float
    """The number of parameters, in billions."""
    memory_gb: int
    context: int
    converted: bool = False
    """Whether `file` is converted locally from the original weights, because no GGUF is published."""
    original: OriginalWeights | None = None
    """Used if the download of `file` is refused."""
    only_for_trying: bool = False

    @property
    def description(self) -> str:
        if self.only_for_trying:
            return tr("Only for trying the app: its replies are often nonsense.")
        if self.billions < 1:
            return tr("Quick but simple: it often gets things wrong.")
        return tr("For computers with {size} GB of memory or more.").format(size=self.memory_gb)


@dataclass(frozen=True, kw_only=True)
class MachineSpeed:
    """Tokens per second, scaled to a model of one billion parameters."""

    prompt_rate: float
    reply_rate: float

    def estimate_first_token_seconds(self, model: CatalogueModel) -> float:
        return TURN_PROMPT_TOKENS * model.billions / self.prompt_rate

    def estimate_words_per_second(self, model: CatalogueModel) -> float:
        return WORDS_PER_TOKEN * self.reply_rate / model.billions

    def describe_model(self, model: CatalogueModel) -> str:
        seconds = max(1, round(self.estimate_first_token_seconds(model)))
        word_count = max(1, round(self.estimate_words_per_second(model)))
        delay = trn("about {count} second", "about {count} seconds", seconds).format(count=seconds)
        pace = trn("{count} word a second", "{count} words a second", word_count).format(count=word_count)
        if word_count > FAST_WORDS_PER_SECOND:
            return tr("On this computer, replies start after {delay}, and come faster than you read.").format(
                delay=delay
            )
        return tr("On this computer, replies start after {delay}, at {pace}.").format(delay=delay, pace=pace)


@dataclass(frozen=True, kw_only=True)
class DailyUsage:
    day: date
    purpose: str
    background: bool
    requests: int
    prompt_tokens: int
    cached_tokens: int
    reply_tokens: int
    cost: float | None

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.reply_tokens
