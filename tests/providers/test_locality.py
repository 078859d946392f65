import psutil
import pytest

from companion.core.settings.models import ModelSettings
from companion.core.types.locality import Locality
from companion.providers.keys import ApiKeyStore
from companion.providers.locality import probe_locality
from tests.support.servers import MockResponse

LOCAL_DESCRIPTION = {"model_info": {"llama.context_length": 4000}}


@pytest.fixture
def probe_server(server):
    server.routes["/api/tags"] = MockResponse({"models": [{"model": "mine"}]})
    return lambda provider, model="mine": probe_locality(
        ModelSettings(provider=provider, url=server.url, model=model), ApiKeyStore()
    )


@pytest.mark.parametrize("provider", ["ollama", "openai", "anthropic"])
@pytest.mark.parametrize("model", ["mine", ""])
async def test_renamed_ollama_cloud_model_is_remote(server, probe_server, provider, model):
    server.routes["/api/version"] = MockResponse({"version": "1"})
    server.routes["/api/show"] = MockResponse(LOCAL_DESCRIPTION | {"remote_host": "https://cloud.example"})
    assert await probe_server(provider, model) is Locality.REMOTE


@pytest.mark.parametrize("provider", ["ollama", "openai"])
async def test_unknown_loopback_server_is_unverified(probe_server, provider):
    assert await probe_server(provider) is Locality.UNVERIFIED


async def test_server_behind_tunnel_is_remote(server, probe_server, monkeypatch):
    server.routes["/api/show"] = MockResponse(LOCAL_DESCRIPTION)
    assert await probe_server("ollama") is Locality.LOCAL
    process = psutil.Process()
    monkeypatch.setattr(process, "name", lambda: "ssh")
    monkeypatch.setattr(psutil, "process_iter", lambda: [process])
    assert await probe_server("ollama") is Locality.REMOTE


async def test_probe_ignores_proxy_and_redirect(server, probe_server, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", server.url)
    server.routes["/api/show"] = MockResponse(status=307, headers={"Location": "/other"})
    assert await probe_server("ollama") is Locality.UNVERIFIED
    assert [request.path for request in server.requests] == ["/api/show"]
