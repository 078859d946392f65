from contextlib import suppress

import pytest

from companion.core.errors import InputError, ModelError, StorageError
from companion.core.settings.models import ModelSettings
from companion.core.types.locality import Locality
from companion.providers.addresses import get_base_url
from companion.providers.keys import ApiKeyStore, list_key_variables
from companion.providers.locality import get_address_locality
from tests.providers.chat_helpers import get_reply
from tests.support.keyring import use_in_memory_keyring
from tests.support.servers import MockResponse, ScriptedServer

PROVIDERS = ["openai", "anthropic", "ollama"]


async def test_key_is_scoped_to_origin():
    with use_in_memory_keyring() as stored_keys:
        await ApiKeyStore().set_key("https://a.example/v1", " secret\n")
        assert await ApiKeyStore().get_key("https://A.example:443/other") == "secret"
        for other_url in ("http://a.example/v1", "https://a.example:8443", "https://a.example.b.example"):
            assert await ApiKeyStore().get_key(other_url) == ""
        await ApiKeyStore().set_key("https://a.example", "")
        assert stored_keys == {}


async def test_missing_keyring_error_names_environment_variable(monkeypatch):
    with pytest.raises(StorageError, match="COMPANION_KEY_MY__HOST_EXAMPLE"):
        await ApiKeyStore().set_key("https://my-host.example/v1", "secret")
    monkeypatch.setenv("COMPANION_KEY_MY__HOST_EXAMPLE", "secret")
    assert await ApiKeyStore().get_key("https://my-host.example/v1") == "secret"
    assert await ApiKeyStore().get_key("https://my.host.example/v1") == ""


async def test_key_with_invalid_characters_is_rejected():
    with pytest.raises(InputError):
        await ApiKeyStore().set_key("https://a.example", "sk-abc…xyz")


def test_vendor_key_variable_follows_base_url_override(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    assert "OPENAI_API_KEY" in list_key_variables("https://api.openai.com/v1")
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.example/v1")
    assert "OPENAI_API_KEY" in list_key_variables("https://gateway.example/v1")
    assert "OPENAI_API_KEY" not in list_key_variables("https://api.openai.com/v1")


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_vendor_environment_variables_are_not_sent_to_other_hosts(model_factory, server, provider, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OLLAMA_API_KEY"):
        monkeypatch.setenv(name, "private")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Gateway: private")
    with suppress(ModelError):
        await get_reply(model_factory(provider, server.url))
    assert server.requests
    assert not any(
        "private" in str(request.headers) or "authorization" in request.headers for request in server.requests
    )


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_client_ignores_redirects_and_proxies(model_factory, server, provider, monkeypatch):
    monkeypatch.setenv(list_key_variables(server.url)[0], "private")
    with ScriptedServer() as other_server:
        monkeypatch.setenv("http_proxy", other_server.url)
        server.responses.append(MockResponse(status=307, headers={"Location": other_server.url}))
        with pytest.raises(ModelError):
            await get_reply(model_factory(provider, server.url))
        assert other_server.requests == []
    assert "private" in str(server.requests[-1].headers)


@pytest.mark.parametrize(
    ("provider", "url", "expected"),
    [
        ("openai", " localhost:1234 ", "http://localhost:1234/v1"),
        ("openai", "https://a.example/api/v1/chat/completions/", "https://a.example/api/v1"),
        ("openai", "a.example/v1", "https://a.example/v1"),
        ("anthropic", "https://a.example/v1/messages", "https://a.example"),
        ("ollama", "http://[::1]:9/api", "http://[::1]:9"),
    ],
)
def test_get_base_url_normalizes_input(provider, url, expected):
    assert get_base_url(ModelSettings(provider=provider, url=url)) == expected


@pytest.mark.parametrize(
    "url", ["ftp://a.example", "http://", "http://a:port", "http://[", "http://me:pw@a.example", "a b"]
)
def test_get_base_url_rejects_invalid_url(url):
    with pytest.raises(ModelError, match="not a web address"):
        get_base_url(ModelSettings(provider="openai", url=url))


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ({}, True),
        ({"provider": "ollama"}, True),
        ({"provider": "ollama", "model": "gpt-oss:120b-cloud"}, False),
        ({"provider": "openai"}, False),
        ({"provider": "openai", "url": "http://localhost.example/v1"}, False),
        ({"provider": "openai", "url": "http://192.0.2.1/v1"}, False),
        ({"provider": "anthropic", "url": "http://[::1]:9"}, True),
    ],
)
def test_model_is_remote_unless_loopback_and_non_cloud(choice, expected):
    assert (get_address_locality(ModelSettings(**choice)) is not Locality.REMOTE) is expected
