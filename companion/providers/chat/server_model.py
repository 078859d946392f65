"""Base class for HTTP chat models: authentication, retries, reasoning removal and error translation."""

import asyncio
import json
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping
from contextlib import AbstractContextManager, aclosing, contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from companion.core.errors import ModelError, ModelErrorKind
from companion.core.http import build_client_options
from companion.core.i18n import tr
from companion.core.ports import ChatRequest, PromptMessage, StreamEnd, StreamRestart
from companion.core.settings.models import ModelSettings
from companion.core.text import estimate_tokens, sanitize_text
from companion.providers.addresses import get_base_url, get_host, is_loopback
from companion.providers.chat.reasoning import ReasoningFilter, is_reasoning_model
from companion.providers.server_errors import ServerResponseError, make_invalid_response_error

DEFAULT_CONTEXT_LIMIT = 16_384
"""Applies unless a context size is configured. Each turn bills the whole prompt, and recall covers older history."""
REASONING_TOKEN_BUDGET = 4096
MAX_CHARACTERS_PER_TOKEN = 8
"""About twice the average. A longer response comes from a server that ignores `max_tokens`."""
MAX_REASONING_CHARACTERS = 200_000
"""Applies to reasoning in a separate field, which some servers don't count toward `max_tokens`."""
RETRY_DELAYS_SECONDS = (0.5, 2)
MAX_RETRY_AFTER_SECONDS = 10
_MAPS_OF_SCHEMAS = ("properties", "$defs")
_LISTS_OF_SCHEMAS = ("anyOf", "prefixItems")


@dataclass(frozen=True)
class ReasoningChunk:
    """A response chunk that the server marked as reasoning."""

    text: str


RawChunk = str | ReasoningChunk | StreamEnd


class ServerModel(ABC):
    key_header: ClassVar[tuple[str, str]] = "authorization", "Bearer {key}"
    allowed_headers: ClassVar[frozenset[str]] = frozenset()
    enforces_schema: ClassVar[bool] = False

    def __init__(self, choice: ModelSettings, get_key: Callable[[str], Awaitable[str]]) -> None:
        self._base_url = get_base_url(choice)
        self._host = get_host(self._base_url)
        self._model = choice.model
        self._configured_context = choice.context
        self._get_key = get_key
        self._key = ""
        self._client: Any = None
        self._client_future: asyncio.Future[Any] | None = None
        self._context_size: int | None = None
        self._expect_unpaired_tag = is_reasoning_model(choice.model)
        self._uses_reasoning = False
        self._no_system_role = False
        self._accepts_schema = True

    @abstractmethod
    def _create_client(self) -> Any:
        """Import the vendor's SDK and create its client. Runs off the event loop."""

    @abstractmethod
    def _translate_client_errors(self) -> AbstractContextManager[None]:
        """Convert the SDK's exceptions to `ServerResponseError` or `ModelError`."""

    @abstractmethod
    async def _fetch_model_names(self) -> list[str]: ...

    @abstractmethod
    async def _fetch_context_size(self) -> int:
        """Return the context size that the server allocates to this model."""

    @abstractmethod
    def _stream_raw(self, request: ChatRequest) -> AsyncGenerator[RawChunk, None]: ...

    def _drop_rejected_parameters(self, error: ServerResponseError) -> bool:
        """Omit the parameters named in `error` from later requests, and return whether there were any."""
        return False

    async def list_model_names(self) -> list[str]:
        await self._ensure_client()
        with self._raise_model_errors():
            return await self._fetch_model_names()

    async def get_context_size(self) -> int:
        await self._ensure_client()
        if self._context_size is None:
            self._model = self._model or await self._get_only_model()
            with self._raise_model_errors():
                limit = self._configured_context or DEFAULT_CONTEXT_LIMIT
                self._context_size = min(await self._fetch_context_size(), limit)
        return self._context_size

    async def stream_reply(self, request: ChatRequest) -> AsyncGenerator[str | StreamRestart | StreamEnd, None]:
        delays = iter(RETRY_DELAYS_SECONDS)
        while True:
            adapted_request, has_output = self._adapt_request(request, await self.get_context_size()), False
            try:
                async with aclosing(self._stream_filtered(adapted_request)) as chunks:
                    async for chunk in chunks:
                        has_output = not isinstance(chunk, StreamRestart)
                        yield chunk
                        if isinstance(chunk, StreamEnd):
                            return
            except ServerResponseError as error:
                if has_output or not await self._prepare_retry(error, adapted_request, delays):
                    raise error.to_model_error(self._host, self._model, self._key) from None

    async def close(self) -> None:
        if self._client_future:
            await (await self._client_future).close()

    def _build_http_options(self) -> dict[str, Any]:
        is_local = is_loopback(self._base_url)
        # A model on a laptop CPU can take minutes to process a long prompt.
        timeout = 10, 180 if self._base_url.startswith("https") and not is_local else 900, 60, None
        return build_client_options(is_local, self.allowed_headers, self._build_headers) | {"timeout": timeout}

    def _build_headers(self) -> dict[str, str]:
        name, template = self.key_header
        # llama.cpp closes the connection after a stream without notice, so reusing it would fail.
        return {"connection": "close"} | ({name: template.format(key=self._key)} if self._key else {})

    async def _ensure_client(self) -> None:
        if not self._client_future:
            self._client_future = asyncio.get_running_loop().run_in_executor(None, self._create_client)
        self._key = await self._get_key(self._base_url)
        self._client = await asyncio.shield(self._client_future)

    async def _get_only_model(self) -> str:
        names = await self.list_model_names()
        if len(names) != 1:
            message = tr("No model on {host} is chosen yet.").format(host=self._host)
            raise ModelError(message, tr("Choose one in Settings."), ModelErrorKind.NOT_CONFIGURED)
        return names[0]

    @contextmanager
    def _normalize_errors(self) -> Iterator[None]:
        try:
            with self._translate_client_errors():
                yield
        except (ValueError, TypeError, AttributeError, LookupError):
            # The SDKs do not validate responses, so a response in another protocol raises any of these.
            raise make_invalid_response_error(self._host) from None

    @contextmanager
    def _raise_model_errors(self) -> Iterator[None]:
        try:
            with self._normalize_errors():
                yield
        except ServerResponseError as error:
            raise error.to_model_error(self._host, self._model, self._key) from None

    def _adapt_request(self, request: ChatRequest, context_size: int) -> ChatRequest:
        messages = list(request.messages)
        free_tokens = context_size - request.max_tokens - sum(estimate_tokens(message.text) for message in messages)
        schema = _make_strict_schema(request.schema) if request.schema else None
        if schema and not (self.enforces_schema and self._accepts_schema):
            # Some servers silently ignore the schema parameter. Models mostly follow a schema in the prompt.
            suffix = f"\n\nAnswer with one JSON object that fits this schema: {json.dumps(schema, ensure_ascii=False)}"
            if (size := estimate_tokens(suffix)) <= free_tokens:
                messages[0] = replace(messages[0], text=messages[0].text + suffix)
                free_tokens -= size
        if self._no_system_role and messages[0].role == "system":
            messages[:2] = [PromptMessage("user", f"{messages[0].text}\n\n{messages[1].text}")]
        if self._uses_reasoning:
            is_capped = context_size == DEFAULT_CONTEXT_LIMIT and not self._configured_context
            extra_tokens = REASONING_TOKEN_BUDGET if is_capped else min(REASONING_TOKEN_BUDGET, max(free_tokens, 0))
            request = replace(request, max_tokens=request.max_tokens + extra_tokens)
        return replace(request, messages=tuple(messages), schema=schema if self._accepts_schema else None)

    async def _stream_filtered(self, request: ChatRequest) -> AsyncGenerator[str | StreamRestart | StreamEnd, None]:
        """Yield the response without reasoning, ending without `StreamEnd` if it needs a retry with more tokens."""
        output_filter = ReasoningFilter(self._expect_unpaired_tag)
        finish, reasoning_text, text = None, "", ""
        with self._normalize_errors():
            async with aclosing(_limit_length(self._stream_raw(request), request.max_tokens)) as chunks:
                async for raw_chunk in chunks:
                    if isinstance(raw_chunk, StreamEnd):
                        finish = raw_chunk
                    elif isinstance(raw_chunk, ReasoningChunk):
                        output_filter.mark_separate_reasoning()
                        reasoning_text += raw_chunk.text
                    else:
                        text += raw_chunk
                        for chunk in output_filter.feed_text(sanitize_text(raw_chunk)):
                            yield chunk
        if not finish:
            raise self._make_incomplete_error(output_filter.has_output)
        for chunk in output_filter.flush_buffer(finish.truncated):
            yield chunk
        self._expect_unpaired_tag = output_filter.has_unpaired_tag or (self._expect_unpaired_tag and finish.truncated)
        had_reasoning_budget = self._uses_reasoning
        # Some services send no trace of reasoning, except that they bill far more tokens than the text has.
        has_reasoning = (
            output_filter.has_reasoning or finish.reply_tokens > 2 * estimate_tokens(sanitize_text(text)) + 32
        )
        self._uses_reasoning |= has_reasoning or (finish.truncated and not output_filter.has_output)
        if output_filter.has_output:
            needs_retry = finish.truncated and has_reasoning and not had_reasoning_budget
            yield StreamRestart() if needs_retry else replace(finish, has_unpaired_tag=output_filter.has_unpaired_tag)
        elif request.schema and not finish.truncated and reasoning_text.lstrip().startswith("{"):
            # LM Studio returns a reasoning model's structured output in the reasoning field.
            yield sanitize_text(reasoning_text)
            yield finish
        elif not finish.truncated:
            raise ModelError(tr("The model gave an empty reply."), tr("Try again."))
        elif had_reasoning_budget:
            raise ModelError(
                tr("The model spent its whole reply on thinking."),
                tr("Raise the longest reply in Settings, or choose a model that doesn't think aloud."),
            )

    def _make_incomplete_error(self, has_output: bool) -> ModelError:
        if has_output:
            return ModelError(tr("The reply broke off before its end."), tr("Try again."), ModelErrorKind.UNREACHABLE)
        return ModelError(
            tr("{host} ended its answer with nothing in it.").format(host=self._host),
            tr("Some servers do that when a prompt is too long. Check the context size in Settings, or try again."),
        )

    async def _prepare_retry(self, error: ServerResponseError, request: ChatRequest, delays: Iterator[float]) -> bool:
        """Adapt to `error` or wait for the next of `delays`, and return whether to retry."""
        if error.error_kind is ModelErrorKind.OVERFLOW and self._context_size:
            self._context_size = min(self._context_size, error.reported_context_size or self._context_size)
        elif error.error_kind is ModelErrorKind.BUSY:
            delay = next(delays, None)
            if delay is not None and (error.retry_after or 0) <= MAX_RETRY_AFTER_SECONDS:
                await asyncio.sleep(delay if error.retry_after is None else error.retry_after)
                return True
        elif error.error_kind is ModelErrorKind.REFUSED:
            is_role_error = any(marker in error.details.lower() for marker in ("system role", "roles must alternate"))
            if is_role_error and request.messages[0].role == "system":
                self._no_system_role = True
                return True
            if request.schema and error.mentions_any("format", "schema", "structured", "grammar"):
                self._accepts_schema = False
                return True
            return self._drop_rejected_parameters(error)
        return False


async def _limit_length(chunks: AsyncGenerator[RawChunk, None], max_tokens: int) -> AsyncGenerator[RawChunk, None]:
    """Yield `chunks`, but close the stream and report truncation once they are far longer than `max_tokens`."""
    free_characters = MAX_CHARACTERS_PER_TOKEN * (max_tokens + 32)
    free_reasoning_characters = max(free_characters, MAX_REASONING_CHARACTERS)
    async with aclosing(chunks):
        async for chunk in chunks:
            yield chunk[:free_characters] if isinstance(chunk, str) else chunk
            free_characters -= len(chunk) if isinstance(chunk, str) else 0
            free_reasoning_characters -= len(chunk.text) if isinstance(chunk, ReasoningChunk) else 0
            if min(free_characters, free_reasoning_characters) < 0:
                yield StreamEnd(truncated=True)
                return


def _make_strict_schema(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Require every property, forbid additional properties, and remove defaults and the siblings of `$ref`."""
    if "$ref" in schema and "$defs" not in schema:
        return {"$ref": schema["$ref"]}
    result = {key: value for key, value in schema.items() if key not in ("default", "title")}
    for key in result.keys() & _MAPS_OF_SCHEMAS:
        result[key] = {name: _make_strict_schema(child) for name, child in result[key].items()}
    for key in result.keys() & _LISTS_OF_SCHEMAS:
        result[key] = [_make_strict_schema(child) for child in result[key]]
    if "items" in result:
        result["items"] = _make_strict_schema(result["items"])
    if "properties" in result:
        result |= {"required": list(result["properties"]), "additionalProperties": False}
    return result
