"""Chat client for Anthropic and for servers that implement its Messages API."""

from collections.abc import AsyncGenerator
from typing import Any

from companion.core.ports import ChatRequest, StreamEnd
from companion.providers.chat.sdk_model import LIST_TIMEOUT_SECONDS, SdkModel
from companion.providers.chat.server_model import RawChunk, ReasoningChunk
from companion.providers.server_errors import ServerResponseError

_USAGE_FIELDS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")


class AnthropicModel(SdkModel):
    key_header = "x-api-key", "{key}"
    allowed_headers = frozenset({"anthropic-version"})

    def _create_client(self) -> Any:
        import anthropic

        client = self._build_sdk_client(anthropic, anthropic.AsyncAnthropic)
        # Trigger the client's lazy imports here, off the event loop.
        _ = client.messages, client.models
        return client

    async def _fetch_model_entries(self) -> list[dict[str, Any]]:
        page = await self._client.models.list(limit=1000, timeout=LIST_TIMEOUT_SECONDS)
        return [entry.to_dict(warnings=False) for entry in page.data]

    def _build_parameters(self, request: ChatRequest) -> dict[str, Any]:
        """Build the request body without sampling parameters, which newer models reject."""
        blocks: list[dict[str, Any]] = [{"type": "text", "text": m.text.strip() or "…"} for m in request.messages]
        # Cache the system text and the history, which prefix the next prompt. The last message does not.
        for block in (*blocks[:1], *blocks[-2:-1]):
            block["cache_control"] = {"type": "ephemeral"}
        turns = [{"role": m.role, "content": [block]} for m, block in zip(request.messages, blocks, strict=True)]
        parameters: dict[str, Any] = {"messages": turns}
        if request.messages[0].role == "system":
            parameters = {"system": blocks[:1], "messages": turns[1:]}
        if request.schema:
            schema = self._sdk.transform_schema(dict(request.schema))
            parameters["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        return parameters

    async def _stream_raw(self, request: ChatRequest) -> AsyncGenerator[RawChunk, None]:
        stream = await self._client.messages.create(
            model=self._model, max_tokens=request.max_tokens, stream=True, **self._build_parameters(request)
        )
        stop_reason = None
        counts = dict.fromkeys(_USAGE_FIELDS, 0)
        async with stream:
            await self._raise_on_json_body(stream.response)
            async for event in stream:
                if event.type in ("message_start", "message_delta"):
                    usage = event.message.usage if event.type == "message_start" else event.usage
                    counts = {name: getattr(usage, name, 0) or count for name, count in counts.items()}
                if event.type == "message_delta":
                    stop_reason = event.delta.stop_reason or stop_reason
                elif event.type == "content_block_start" and event.content_block.type.endswith("thinking"):
                    # The block has no deltas if the model hides its reasoning.
                    yield ReasoningChunk("")
                elif event.type == "content_block_delta" and event.delta.type == "text_delta":
                    yield event.delta.text
                elif event.type == "content_block_delta" and event.delta.type == "thinking_delta":
                    yield ReasoningChunk(event.delta.thinking)
        if stop_reason == "refusal":
            raise ServerResponseError(200, stop_reason)
        if stop_reason:
            uncached_tokens, cache_write_tokens, cached_tokens, reply_tokens = counts.values()
            yield StreamEnd(
                truncated=stop_reason in ("max_tokens", "model_context_window_exceeded"),
                prompt_tokens=uncached_tokens + cache_write_tokens + cached_tokens,
                cached_tokens=cached_tokens,
                reply_tokens=reply_tokens,
            )
