"""The interfaces through which the runtime uses chat and embedding models."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar

from pydantic import BaseModel

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

ResponseT = TypeVar("ResponseT", bound=BaseModel)


@dataclass(frozen=True)
class PromptMessage:
    role: Literal["system", "user", "assistant"]
    text: str


@dataclass(frozen=True, kw_only=True)
class ChatRequest:
    messages: tuple[PromptMessage, ...]
    """One system message, then alternating user and assistant messages, starting and ending with the user."""
    max_tokens: int
    schema: Mapping[str, Any] | None = None
    choices: tuple[str, ...] = ()
    """The expected one-token answers. If set, the back end reports `StreamEnd.first_tokens` where it can."""
    background: bool = False


@dataclass(frozen=True, kw_only=True)
class ChoiceQuestion:
    """A fixed few-shot prompt prefix. Servers cache it, so batch the requests that share a question."""

    purpose: str
    instructions: str
    examples: tuple[tuple[str, str], ...] = ()
    """Pairs of input text and answer."""
    answers: tuple[str, ...] = ("Yes", "No")
    """Each must be a single token in common vocabularies: a short, frequent word, a letter or a digit."""


@dataclass(frozen=True, kw_only=True)
class StreamEnd:
    truncated: bool = False
    """True if the response reached `max_tokens`."""
    prompt_tokens: int = 0
    cached_tokens: int = 0
    reply_tokens: int = 0
    first_tokens: tuple[tuple[str, float], ...] = ()
    """The most likely first tokens with their probabilities, for a request with `choices`."""
    has_unpaired_tag: bool = field(default=False, compare=False)
    """True if the response began with reasoning that only a closing tag marked."""


@dataclass(frozen=True)
class StreamRestart:
    """Signals that the text streamed so far was reasoning and must be discarded."""


class ChatModel(Protocol):
    async def get_context_size(self) -> int:
        """Return the effective context window in tokens, shared by prompt and reply."""

    def stream_reply(self, request: ChatRequest) -> AsyncGenerator[str | StreamRestart | StreamEnd, None]:
        """Yield text chunks without reasoning, then one StreamEnd. Closing or cancelling stops generation.

        Raises ModelError, possibly after some chunks.
        """

    async def close(self) -> None: ...


class StructuredClient(Protocol):
    """Makes structured-output requests, which yield to the user's turn and count toward the daily cap."""

    async def get_context_size(self) -> int: ...

    async def request_response(
        self, purpose: str, instructions: str, input_text: str, schema: type[ResponseT], max_tokens: int
    ) -> ResponseT:
        """Raises ModelError on an outage, at the daily cap, or if the response is truncated or fails `schema`."""

    async def request_probabilities(self, question: ChoiceQuestion, input_text: str) -> dict[str, float]:
        """Return the probability of each of `question.answers`, or all zeros if the model gives none of them.

        Without log probabilities, the model's answer has probability 1. Raises ModelError on an outage or at the cap.
        """

    async def can_judge(self) -> bool:
        """Return whether the model passes a probe of easy questions. Cached per model. Raises ModelError."""


class Embedder(Protocol):
    @property
    def name(self) -> str: ...

    def embed_texts(self, texts: Sequence[str]) -> "NDArray[np.float32]":
        """Return one unit vector per row. Blocking and thread-safe. Raises ModelError if the model is missing."""
