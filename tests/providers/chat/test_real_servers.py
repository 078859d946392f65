"""Contract tests for all four back ends, run against a small real model."""

from contextlib import aclosing

import pytest

from companion.core.errors import ModelError, ModelErrorKind
from companion.core.ports import ChatRequest, PromptMessage
from companion.core.settings.models import ModelSettings
from companion.core.types.locality import Locality
from companion.providers.chat.structured import collect_response
from companion.providers.factory import list_server_models
from companion.providers.keys import ApiKeyStore, list_key_variables
from companion.providers.locality import probe_locality
from tests.providers.chat_helpers import SkyResponse, get_reply, make_request
from tests.support.real_model import fetch_real_gguf
from tests.support.servers import LLAMA_CONTEXT, LLAMA_KEY, run_llama_server, run_ollama_server

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def llama_url(tmp_path_factory):
    with run_llama_server(tmp_path_factory.mktemp("llama")) as url, pytest.MonkeyPatch.context() as patch:
        patch.setenv(list_key_variables(url)[0], LLAMA_KEY)
        yield url


@pytest.fixture(scope="module")
def ollama_url(tmp_path_factory):
    with run_ollama_server(tmp_path_factory.mktemp("ollama")) as url:
        yield url


@pytest.fixture(params=["builtin", "openai", "anthropic", "ollama"])
def chat_model(request, model_factory):
    if request.param == "builtin":
        return model_factory("builtin", model=str(fetch_real_gguf()), context=LLAMA_CONTEXT)
    if request.param == "ollama":
        return model_factory("ollama", request.getfixturevalue("ollama_url"), context=LLAMA_CONTEXT)
    return model_factory(request.param, request.getfixturevalue("llama_url"))


async def test_stream_reports_usage_and_can_be_cancelled(chat_model):
    assert await chat_model.get_context_size() == LLAMA_CONTEXT

    *chunks, finish = [
        chunk async for chunk in chat_model.stream_reply(make_request("Tell a long story about a cat.", max_tokens=8))
    ]
    assert len(chunks) > 1
    assert finish.truncated
    assert finish.reply_tokens == 8
    assert finish.prompt_tokens > 8

    async with aclosing(chat_model.stream_reply(make_request("Tell a very long story.", max_tokens=1500))) as stream:
        assert await anext(stream)
    assert await get_reply(chat_model, max_tokens=4)


# llama-server ignores a schema sent through the Anthropic API, so a scripted server tests that case.
@pytest.mark.parametrize("chat_model", ["builtin", "openai", "ollama"], indirect=True)
async def test_response_conforms_to_schema(chat_model):
    text, finish = await collect_response(
        chat_model, make_request("What is the sky like?", schema=SkyResponse.model_json_schema(), max_tokens=99)
    )
    assert SkyResponse.model_validate_json(text).model_fields_set == {"colour", "cloudy"}
    assert not finish.truncated


async def test_ollama_reports_overflow_instead_of_dropping_history(model_factory, ollama_url):
    turns = [PromptMessage(role, "word " * 400) for role in ("user", "assistant") * 4]
    request = ChatRequest(messages=(*turns, PromptMessage("user", "Hi")), max_tokens=4)
    with pytest.raises(ModelError) as exc_info:
        await collect_response(model_factory("ollama", ollama_url, context=LLAMA_CONTEXT), request)
    assert exc_info.value.error_kind is ModelErrorKind.OVERFLOW


@pytest.mark.parametrize(("provider", "server_name"), [("ollama", "ollama"), ("openai", "ollama"), ("openai", "llama")])
async def test_real_server_is_verified_as_local(request, provider, server_name):
    choice = ModelSettings(provider=provider, url=request.getfixturevalue(f"{server_name}_url"), model="small")
    assert await probe_locality(choice, ApiKeyStore()) is Locality.LOCAL


async def test_converted_model_answers_factual_question(model_factory, llama_url):
    assert "Paris" in await get_reply(model_factory("openai", llama_url), "What is the capital of France?")


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_long_prompt_raises_overflow(model_factory, llama_url, provider):
    with pytest.raises(ModelError) as exc_info:
        await get_reply(model_factory(provider, llama_url), "word " * 3000)
    assert exc_info.value.error_kind is ModelErrorKind.OVERFLOW


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_repeated_prefix_is_reported_as_cached(model_factory, llama_url, provider):
    model = model_factory(provider, llama_url)
    await get_reply(model, "One", system="You like trains. " * 20, max_tokens=4)
    _, finish = await collect_response(model, make_request("Two", system="You like trains. " * 20, max_tokens=4))
    assert 80 < finish.cached_tokens < finish.prompt_tokens


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_wrong_key_raises_authentication_error(model_factory, llama_url, provider, monkeypatch):
    monkeypatch.setenv(list_key_variables(llama_url)[0], "wrong")
    with pytest.raises(ModelError, match="did not accept the key"):
        await get_reply(model_factory(provider, llama_url))


async def test_list_server_models_returns_model_names(llama_url, ollama_url):
    for provider, url, name in [
        ("openai", llama_url, "small"),
        ("anthropic", llama_url, "small"),
        ("ollama", ollama_url, "small:latest"),
    ]:
        assert await list_server_models(ModelSettings(provider=provider, url=url), ApiKeyStore()) == [name]


async def test_only_model_on_server_is_selected_by_default(model_factory, llama_url):
    assert await get_reply(model_factory("openai", llama_url, model=""))


async def test_ollama_context_size_is_applied_and_visible_through_openai_api(model_factory, ollama_url):
    assert await model_factory("ollama", ollama_url, context=6000).get_context_size() == 6000
    assert await model_factory("openai", ollama_url).get_context_size() == 6000
    assert await get_reply(model_factory("openai", ollama_url))


async def test_ollama_error_names_missing_model(model_factory, ollama_url):
    with pytest.raises(ModelError, match="has no model called absent"):
        await get_reply(model_factory("ollama", ollama_url, model="absent"))
