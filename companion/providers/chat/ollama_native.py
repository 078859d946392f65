"""Client for Ollama's native API. Its OpenAI API cannot set the context size and silently truncates prompts."""

import asyncio
import json
import math
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import Any

from companion.core.ports import ChatRequest, StreamEnd
from companion.providers.chat.choices import TOP_TOKEN_COUNT
from companion.providers.chat.context_probe import parse_context_size
from companion.providers.chat.server_model import RawChunk, ReasoningChunk, ServerModel
from companion.providers.server_errors import ServerResponseError, make_unreachable_error

DEFAULT_CONTEXT_SIZE = 8192
KEEP_ALIVE = "30m"
LIST_TIMEOUT_SECONDS = 20


class OllamaModel(ServerModel):
    def _create_client(self) -> Any:
        import ollama

        return ollama.AsyncClient(self._base_url, **self._build_http_options())

    @contextmanager
    def _translate_client_errors(self) -> Iterator[None]:
        import httpx
        import ollama

        try:
            yield
        except ollama.ResponseError as error:
            body = error.error
            with suppress(ValueError, TypeError):
                # Ollama forwards the errors of its embedded llama.cpp as a JSON string.
                body = json.loads(body)
            raise ServerResponseError(max(error.status_code, 200), body) from None
        except (ConnectionError, TimeoutError, httpx.HTTPError):
            raise make_unreachable_error(self._host) from None

    async def _fetch_model_names(self) -> list[str]:
        async with asyncio.timeout(LIST_TIMEOUT_SECONDS):
            return [entry.model for entry in (await self._client.list()).models]

    async def _fetch_context_size(self) -> int:
        """Load the model and return its context size. A request with another `num_ctx` would reload it."""
        model_info = (await self._client.show(self._model)).modelinfo or {}
        trained_sizes = [size for name, size in model_info.items() if name.endswith(".context_length")]
        self._num_ctx = min([self._configured_context or DEFAULT_CONTEXT_SIZE, *trained_sizes])
        await self._client.chat(self._model, options={"num_ctx": self._num_ctx}, keep_alive=KEEP_ALIVE)
        names = self._model, f"{self._model}:latest"
        model_entry = next((dict(entry) for entry in (await self._client.ps()).models if entry.model in names), {})
        return min(self._num_ctx, parse_context_size(model_entry) or self._num_ctx)

    async def _stream_raw(self, request: ChatRequest) -> AsyncGenerator[RawChunk, None]:
        import ollama

        options = {"num_ctx": self._num_ctx, "num_predict": request.max_tokens}
        body = {
            "model": self._model,
            "messages": [{"role": message.role, "content": message.text} for message in request.messages],
            "stream": True,
            "think": False,
            # By default, Ollama silently drops the oldest messages of a prompt that overflows.
            "truncate": False,
            "options": options | ({"temperature": 0.2} if request.schema or request.choices else {}),
            "keep_alive": KEEP_ALIVE,
        }
        if request.schema:
            body["format"] = request.schema
        if request.choices:
            body |= {"logprobs": True, "top_logprobs": TOP_TOKEN_COUNT}
        # The SDK's `chat` method has no `truncate` parameter.
        stream = await self._client._request(ollama.ChatResponse, "POST", "/api/chat", json=body, stream=True)
        first_tokens: tuple[tuple[str, float], ...] = ()
        async with aclosing(stream):
            async for chunk in stream:
                if not first_tokens and chunk.logprobs:
                    alternatives = chunk.logprobs[0].top_logprobs or ()
                    first_tokens = tuple((entry.token, math.exp(entry.logprob)) for entry in alternatives)
                if chunk.message.thinking:
                    yield ReasoningChunk(chunk.message.thinking)
                if chunk.message.content:
                    yield chunk.message.content
                if chunk.done:
                    yield StreamEnd(
                        truncated=chunk.done_reason == "length",
                        prompt_tokens=chunk.prompt_eval_count or 0,
                        reply_tokens=chunk.eval_count or 0,
                        first_tokens=first_tokens,
                    )
