"""Known errors and protocol deviations of real servers, reproduced with a scripted server."""

import json
import socket
import threading

import pytest

from companion.core import http
from companion.core.errors import ModelError, ModelErrorKind
from companion.core.ports import ChatRequest, PromptMessage, StreamEnd, StreamRestart
from companion.providers.chat import openai_compatible
from companion.providers.chat.structured import collect_response
from companion.providers.keys import list_key_variables
from tests.providers.chat_helpers import SkyResponse, get_reply, make_request
from tests.support.servers import MockResponse, make_chat_response, make_delta_chunk, make_sse_response

RETRY_IMMEDIATELY = {"Retry-After": "0"}
SKY_JSON = '{"colour": "blue", "cloudy": true}'


def make_error_response(status, message, headers=RETRY_IMMEDIATELY, **fields):
    return MockResponse({"error": {"message": message, **fields}}, status, headers)


def make_ndjson_response(*parts):
    return MockResponse([json.dumps(part).encode() + b"\n" for part in parts])


def make_block_delta(kind, **fields):
    return {"type": "content_block_delta", "index": 0, "delta": {"type": kind, **fields}}


@pytest.fixture
def openai_model(model_factory, server):
    return model_factory("openai", server.url)


@pytest.fixture
def ollama_model(model_factory, server):
    server.routes["/api/show"] = MockResponse({"model_info": {"llama.context_length": 4000}})
    server.routes["/api/ps"] = MockResponse({"models": []})
    server.responses.append(MockResponse({"message": {"role": "assistant"}, "done": True}))
    return model_factory("ollama", server.url)


async def stream_until_error(model):
    """Return the text that `model` streamed before it failed, and the error."""
    text = ""
    try:
        async for chunk in model.stream_reply(make_request()):
            text += chunk
    except ModelError as error:
        return text, error
    pytest.fail("model.stream() did not raise ModelError")


@pytest.mark.parametrize(
    ("response", "error_kind", "request_count"),
    [
        (make_error_response(429, "Pay up", code="insufficient_quota"), ModelErrorKind.NO_CREDIT, 1),
        (make_error_response(402, "Pay up"), ModelErrorKind.NO_CREDIT, 1),
        (make_error_response(400, "Your credit balance is too low"), ModelErrorKind.NO_CREDIT, 1),
        (make_error_response(429, "Slow down"), ModelErrorKind.BUSY, 3),
        (make_error_response(429, "Slow down", {"Retry-After": "600"}), ModelErrorKind.BUSY, 1),
        (make_error_response(529, "Overloaded"), ModelErrorKind.BUSY, 3),
        (make_error_response(401, "Who?"), ModelErrorKind.NOT_CONFIGURED, 1),
        (make_error_response(404, "No such model"), ModelErrorKind.NOT_CONFIGURED, 1),
        (make_error_response(400, "prompt is too long: 9000 tokens > 8000 maximum"), ModelErrorKind.OVERFLOW, 1),
        (
            MockResponse({"error": "Trying to keep the first 5000 tokens when context overflows"}),
            ModelErrorKind.OVERFLOW,
            1,
        ),
        (MockResponse(b"<h1>Broken</h1>", 500), ModelErrorKind.REFUSED, 1),
        (MockResponse(b"<h1>A router's login page</h1>"), ModelErrorKind.INVALID_RESPONSE, 1),
        (make_sse_response(), ModelErrorKind.INVALID_RESPONSE, 1),
        (make_sse_response(b"event: message_start\ndata: {not json\n\n"), ModelErrorKind.INVALID_RESPONSE, 1),
    ],
)
@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_errors_are_classified_and_only_busy_errors_are_retried(
    model_factory, server, provider, response, error_kind, request_count
):
    server.responses.extend([response] * 4)
    _, error = await stream_until_error(model_factory(provider, server.url))
    assert (error.error_kind, len(server.post_bodies)) == (error_kind, request_count)
    assert error.advice


@pytest.mark.parametrize("provider", ["openai", "anthropic", "ollama"])
async def test_refused_connection_raises_unreachable(model_factory, provider):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        _, error = await stream_until_error(model_factory(provider, f"127.0.0.1:{unused_socket.getsockname()[1]}"))
    assert error.error_kind is ModelErrorKind.UNREACHABLE


async def test_transient_busy_error_is_retried(openai_model, server):
    server.responses.extend([make_error_response(503, "Loading"), make_chat_response("Hi")])
    assert await get_reply(openai_model) == "Hi"


@pytest.mark.parametrize(
    "final_events",
    [
        [],
        [{"error": {"message": "Provider fell over", "code": 502}}],
        [make_delta_chunk("error")],
        [make_delta_chunk("content_filter")],
    ],
)
async def test_interrupted_stream_keeps_text_and_is_not_retried(openai_model, server, final_events):
    server.responses.append(
        make_sse_response(b": OPENROUTER PROCESSING\n\n", make_delta_chunk(content="Half"), *final_events)
    )
    assert (await stream_until_error(openai_model))[0] == "Half"
    assert len(server.post_bodies) == 1


async def test_usage_is_read_from_chunk_without_choices(openai_model, server):
    usage = {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 2}}
    server.responses.append(make_sse_response(make_delta_chunk(content="Hi"), make_delta_chunk("stop"), usage))
    assert await collect_response(openai_model, make_request()) == ("Hi", StreamEnd(prompt_tokens=7, reply_tokens=2))


async def test_overflow_error_updates_context_size(openai_model, server):
    assert await openai_model.get_context_size() == 4096
    server.responses.append(
        make_sse_response({"error": {"type": "exceed_context_size_error", "n_prompt_tokens": 3000, "n_ctx": 1024}})
    )
    assert (await stream_until_error(openai_model))[1].error_kind is ModelErrorKind.OVERFLOW
    assert await openai_model.get_context_size() == 1024


@pytest.mark.parametrize(
    ("path", "body", "configured_size", "expected_size"),
    [
        ("/v1/models", {"data": [{"id": "small", "max_model_len": 9000}]}, None, 9000),
        ("/v1/models", {"data": [{"id": "small", "context_length": 1_000_000}]}, None, 16_384),
        ("/v1/models", {"data": [{"id": "small", "context_length": 1_000_000}]}, 50_000, 50_000),
        ("/api/v0/models", {"data": [{"id": "small", "loaded_context_length": 3000}]}, 50_000, 3000),
        ("/v1/models", {"data": [{"id": "small"}]}, 7000, 7000),
        ("/v1/models", {"nothing": "useful"}, None, 4096),
    ],
)
async def test_context_size_combines_server_and_configured_limits(
    model_factory, server, path, body, configured_size, expected_size
):
    server.routes[path] = MockResponse(body)
    assert await model_factory("openai", server.url, context=configured_size).get_context_size() == expected_size


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
async def test_reasoning_fields_are_dropped(openai_model, server, field):
    server.responses.append(
        make_sse_response(
            make_delta_chunk(**{field: "secret"}), make_delta_chunk(content="Hi"), make_delta_chunk("stop")
        )
    )
    assert await get_reply(openai_model) == "Hi"


async def test_unpaired_closing_tag_enables_buffering_for_later_requests(openai_model, server):
    server.responses.extend([make_chat_response("Sam is sad.", "</th", "ink>", "Hi")] * 2)
    assert [chunk async for chunk in openai_model.stream_reply(make_request())][:-1] == [
        "Sam is sad.",
        StreamRestart(),
        "Hi",
    ]
    assert [chunk async for chunk in openai_model.stream_reply(make_request())][:-1] == ["Hi"]


async def test_reasoning_model_gets_extra_tokens_then_raises_when_exhausted(openai_model, server):
    reasoning_response = make_chat_response("<think>on and on", finish_reason="length")
    server.responses.extend([reasoning_response, make_chat_response("<think>hm</think>Hi"), reasoning_response])
    assert await get_reply(openai_model) == "Hi"
    assert server.post_bodies[1]["max_tokens"] > server.post_bodies[0]["max_tokens"] + 1000
    text, error = await stream_until_error(openai_model)
    assert (text, "thinking" in error.message) == ("", True)


async def test_structured_output_is_read_from_reasoning_field(openai_model, server):
    server.responses.append(make_sse_response(make_delta_chunk(reasoning_content=SKY_JSON), make_delta_chunk("stop")))
    assert await get_reply(openai_model, schema=SkyResponse.model_json_schema()) == SKY_JSON


async def test_schema_is_strict_and_moves_to_prompt_when_rejected(openai_model, server):
    server.responses.extend(
        [make_error_response(400, "response_format is not supported"), make_chat_response(SKY_JSON)]
    )
    assert await get_reply(openai_model, schema=SkyResponse.model_json_schema()) == SKY_JSON
    first_body, second_body = server.post_bodies
    schema = first_body["response_format"]["json_schema"]["schema"]
    assert (schema["required"], schema["additionalProperties"]) == (["colour", "cloudy"], False)
    assert "default" not in schema["properties"]["cloudy"]
    assert "response_format" not in second_body
    assert '"cloudy"' in second_body["messages"][0]["content"]


async def test_rejected_parameters_are_omitted_from_later_requests(openai_model, server):
    max_tokens_error = make_error_response(
        400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    )
    server.responses.extend(
        [
            max_tokens_error,
            make_error_response(422, "stream_options: extra input"),
            make_chat_response("One"),
            make_chat_response("Two"),
        ]
    )
    assert [await get_reply(openai_model), await get_reply(openai_model)] == ["One", "Two"]
    assert set(server.post_bodies[-1]) == {"model", "messages", "stream", "store", "max_completion_tokens"}


async def test_system_message_is_merged_when_system_role_is_unsupported(openai_model, server):
    server.responses.extend([make_error_response(500, "System role not supported"), make_chat_response("Hi")])
    assert await get_reply(openai_model) == "Hi"
    assert server.post_bodies[-1]["messages"] == [{"role": "user", "content": "Be brief.\n\nHello"}]


async def test_error_message_redacts_api_key(openai_model, server, monkeypatch):
    monkeypatch.setenv(list_key_variables(server.url)[0], "sk-private")
    server.responses.append(make_error_response(403, "sk-private is banned"))
    assert "error: … is banned" in str((await stream_until_error(openai_model))[1])


async def test_anthropic_caches_prompt_prefix_and_drops_reasoning(model_factory, server):
    usage = {"input_tokens": 5, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 10}
    server.responses.append(
        make_sse_response(
            {"type": "message_start", "message": {"usage": usage}},
            make_block_delta("thinking_delta", thinking="secret"),
            make_block_delta("text_delta", text="Hi"),
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 3}},
        )
    )
    messages = tuple(PromptMessage(role, role) for role in ("system", "user", "assistant", "user"))
    response = await collect_response(
        model_factory("anthropic", server.url), ChatRequest(messages=messages, max_tokens=9)
    )
    assert response == ("Hi", StreamEnd(prompt_tokens=115, cached_tokens=100, reply_tokens=3))
    [body] = server.post_bodies
    assert set(body) == {"model", "system", "messages", "max_tokens", "stream"}
    assert "cache_control" in body["system"][0]
    assert ["cache_control" in turn["content"][0] for turn in body["messages"]] == [False, True, False]


async def test_anthropic_request_includes_strict_schema(model_factory, server):
    stop_event = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}
    server.responses.append(make_sse_response(make_block_delta("text_delta", text=SKY_JSON), stop_event))
    assert await get_reply(model_factory("anthropic", server.url), schema=SkyResponse.model_json_schema()) == SKY_JSON
    schema = server.post_bodies[0]["output_config"]["format"]["schema"]
    assert (schema["required"], schema["additionalProperties"]) == (["colour", "cloudy"], False)


async def test_anthropic_overload_during_stream_raises_busy(model_factory, server):
    overload_event = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    server.responses.append(make_sse_response(make_block_delta("text_delta", text="Half"), overload_event))
    text, error = await stream_until_error(model_factory("anthropic", server.url))
    assert (text, error.error_kind) == ("Half", ModelErrorKind.BUSY)


async def test_ollama_request_sets_token_limits_and_drops_reasoning(ollama_model, server):
    reasoning_chunk, content_chunk = (
        {"message": {"role": "assistant", **part}} for part in ({"thinking": "secret"}, {"content": "Hi"})
    )
    server.responses.extend(
        [
            MockResponse({"error": "server busy"}, 503),
            make_ndjson_response(reasoning_chunk, content_chunk | {"done": True}),
        ]
    )
    assert await get_reply(ollama_model) == "Hi"
    assert server.post_bodies[-1]["options"] == {"num_ctx": 4000, "num_predict": 24}


@pytest.mark.parametrize("final_events", [[], [{"error": "runner crashed"}]])
async def test_ollama_interrupted_stream_keeps_text(ollama_model, server, final_events):
    server.responses.append(make_ndjson_response({"message": {"role": "assistant", "content": "Half"}}, *final_events))
    assert (await stream_until_error(ollama_model))[0] == "Half"


async def test_error_wrapped_in_array_shows_only_its_message(openai_model, server):
    body = json.dumps([{"error": {"code": 400, "message": "Bad region", "status": "INVALID_ARGUMENT"}}]).encode()
    server.responses.append(MockResponse(body, 400, {"Content-Type": "application/json"}))
    assert (await stream_until_error(openai_model))[1].message.endswith("answered with an error: Bad region")


async def test_logging_is_declined_unless_server_rejects_parameter(openai_model, server):
    server.responses.extend([make_error_response(400, 'Unknown name "store"'), make_chat_response("Hi")])
    assert await get_reply(openai_model) == "Hi"
    assert [body.get("store") for body in server.post_bodies] == [False, None]


async def test_openai_gets_cache_breakpoints_until_model_rejects_them(openai_model, server, monkeypatch):
    monkeypatch.setattr(openai_compatible, "is_openai_host", lambda _: True)
    rejection = make_error_response(400, "prompt_cache_breakpoint is not supported on this model")
    server.responses.extend([rejection, make_chat_response("Hi")])
    messages = tuple(PromptMessage(role, role) for role in ("system", *("user", "assistant") * 3, "user"))
    await collect_response(openai_model, ChatRequest(messages=messages, max_tokens=9))
    assert [
        [index for index, message in enumerate(body["messages"]) if "prompt_cache_breakpoint" in str(message)]
        for body in server.post_bodies
    ] == [[0, 4, 6], []]
    assert server.post_bodies[0]["prompt_cache_key"] == server.post_bodies[1]["prompt_cache_key"]


def make_anthropic_response(text, stop_reason):
    return make_sse_response(
        {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}},
        make_block_delta("text_delta", text=text),
        {"type": "message_delta", "delta": {"stop_reason": stop_reason}},
    )


def make_gemini_response(text, finish_reason):
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 310}
    return make_sse_response(make_delta_chunk(content=text), make_delta_chunk(finish_reason) | {"usage": usage})


@pytest.mark.parametrize(
    ("provider", "responses"),
    [
        ("anthropic", [make_anthropic_response("How", "max_tokens"), make_anthropic_response("How so?", "end_turn")]),
        ("openai", [make_gemini_response("How", "length"), make_gemini_response("How so?", "stop")]),
    ],
)
async def test_reply_truncated_by_hidden_reasoning_is_retried_with_more_tokens(
    model_factory, server, provider, responses
):
    server.responses.extend(responses)
    assert await get_reply(model_factory(provider, server.url), max_tokens=300) == "How so?"
    assert server.post_bodies[1]["max_tokens"] > 3000


@pytest.mark.parametrize("chunks", [["word "] * 500, ["word " * 100_000]], ids=["many chunks", "one chunk"])
async def test_reply_is_cut_off_when_server_ignores_max_tokens(openai_model, server, chunks):
    end_event = threading.Event()
    server.responses.append(make_sse_response(*(make_delta_chunk(content=chunk) for chunk in chunks), end_event))
    text, finish = await collect_response(openai_model, make_request(max_tokens=100))
    end_event.set()
    assert (len(text), finish.truncated) == (1056, True)


async def test_response_without_line_break_is_bounded(openai_model, server, monkeypatch):
    monkeypatch.setattr(http, "MAX_RESPONSE_BYTES", 10_000)
    server.responses.append(make_sse_response(b"data: " + b"x" * 20_000))
    assert "too large" in (await stream_until_error(openai_model))[1].message
