"""Chat client for OpenAI and for servers that implement its Chat Completions API."""

import hashlib
import math
from collections.abc import AsyncGenerator
from typing import Any

from companion.core.ports import ChatRequest, StreamEnd
from companion.providers.addresses import is_openai_host
from companion.providers.chat.choices import TOP_TOKEN_COUNT
from companion.providers.chat.sdk_model import SdkModel
from companion.providers.chat.server_model import RawChunk, ReasoningChunk
from companion.providers.server_errors import ServerResponseError

_ERROR_MARKERS = {
    "max_tokens": ("max_completion_tokens",),
    "stream_options": ("stream_options", "include_usage"),
    "logprobs": ("logprob",),
    "top_logprobs": ("logprob",),
    "store": ("store",),
    "prompt_cache_options": ("prompt_cache_options", "prompt_cache_breakpoint"),
}
"""Parameters that some servers reject, and the substrings that identify each rejection."""


class OpenAIModel(SdkModel):
    _unsupported: frozenset[str] = frozenset()

    def _create_client(self) -> Any:
        import openai

        client = self._build_sdk_client(openai, openai.AsyncOpenAI)
        # Trigger the client's lazy imports here, off the event loop.
        _ = client.chat.completions, client.models
        return client

    def _build_extra_body(self, request: ChatRequest) -> dict[str, Any]:
        """Return server-specific parameters that are not part of the OpenAI protocol."""
        return {}

    def _build_parameters(self, request: ChatRequest) -> dict[str, Any]:
        """Omit sampling parameters: reasoning models reject them, and server defaults suit the model."""
        parameters: dict[str, Any] = {"max_tokens": request.max_tokens, "stream_options": {"include_usage": True}}
        # Without this, an OpenAI project may log the request, also when it arrives through a gateway.
        parameters["store"] = False
        if is_openai_host(self._base_url):
            parameters["prompt_cache_key"] = hashlib.sha256(request.messages[0].text.encode()).hexdigest()[:32]
            parameters["prompt_cache_options"] = {"mode": "explicit"}
        if "max_tokens" in self._unsupported:
            parameters["max_completion_tokens"] = request.max_tokens
        if request.choices:
            parameters |= {"logprobs": True, "top_logprobs": TOP_TOKEN_COUNT}
        if request.schema:
            schema = {"name": "answer", "strict": True, "schema": request.schema}
            parameters["response_format"] = {"type": "json_schema", "json_schema": schema}
        return {name: value for name, value in parameters.items() if name not in self._unsupported}

    def _build_messages(self, request: ChatRequest, with_breakpoints: bool) -> list[dict[str, Any]]:
        """GPT-5.6 and later match their cache only at breakpoints, so mark the last two ends of the history."""
        messages: list[dict[str, Any]] = [{"role": item.role, "content": item.text} for item in request.messages]
        if with_breakpoints:
            history = messages[:-1]
            for message in (*history[:1], *history[1:][:-4:-2]):
                breakpoint_field = {"prompt_cache_breakpoint": {"mode": "explicit"}}
                message["content"] = [{"type": "text", "text": message["content"]} | breakpoint_field]
        return messages

    def _drop_rejected_parameters(self, error: ServerResponseError) -> bool:
        rejected_names = {name for name, markers in _ERROR_MARKERS.items() if error.mentions_any(*markers)}
        rejected_names -= self._unsupported | ({"store"} if is_openai_host(self._base_url) else set())
        self._unsupported |= rejected_names
        # Only reasoning models require `max_completion_tokens`, and that limit includes reasoning tokens.
        self._uses_reasoning |= "max_tokens" in rejected_names
        return bool(rejected_names)

    async def _stream_raw(self, request: ChatRequest) -> AsyncGenerator[RawChunk, None]:
        parameters = self._build_parameters(request)
        stream = await self._client.chat.completions.create(
            model=self._model,
            messages=self._build_messages(request, with_breakpoints="prompt_cache_options" in parameters),
            stream=True,
            extra_body=self._build_extra_body(request),
            **parameters,
        )
        finish_reason = usage = None
        first_tokens: tuple[tuple[str, float], ...] = ()
        async with stream:
            await self._raise_on_json_body(stream.response)
            async for chunk in stream:
                usage = chunk.usage or usage
                for choice in chunk.choices or ():
                    finish_reason = choice.finish_reason or finish_reason
                    if not first_tokens and (positions := getattr(choice.logprobs, "content", None)):
                        alternatives = positions[0].top_logprobs or ()
                        first_tokens = tuple((entry.token, math.exp(entry.logprob)) for entry in alternatives)
                    for field in ("reasoning_content", "reasoning"):
                        if reasoning := getattr(choice.delta, field, None):
                            yield ReasoningChunk(str(reasoning))
                            break
                    if text := getattr(choice.delta, "content", None) or getattr(choice.delta, "refusal", None):
                        yield text
        if finish_reason in ("error", "content_filter"):
            raise ServerResponseError(200, finish_reason.replace("_", " "))
        if finish_reason:
            prompt_tokens, reply_tokens, total_tokens = (
                getattr(usage, name, 0) or 0 for name in ("prompt_tokens", "completion_tokens", "total_tokens")
            )
            yield StreamEnd(
                truncated=finish_reason == "length",
                prompt_tokens=prompt_tokens,
                cached_tokens=getattr(getattr(usage, "prompt_tokens_details", None), "cached_tokens", 0) or 0,
                # Gemini counts its reasoning only in the total.
                reply_tokens=max(reply_tokens, total_tokens - prompt_tokens),
                first_tokens=first_tokens,
            )
