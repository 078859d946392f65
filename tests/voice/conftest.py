from contextlib import closing

import pytest

from companion.providers.keys import list_key_variables
from tests.support.servers import ScriptedServer
from tests.voice.server_responses import make_audio_response
from tests.voice.speech import download_default_models
from tests.voice.virtual_audio import (
    VirtualAudio,
    pytest_collection_finish,  # noqa: F401
)


@pytest.fixture
def voice(runner, app):
    """`app.voice`, with the default voice and recogniser downloaded."""
    runner.run(download_default_models(app.voice))
    return app.voice


@pytest.fixture
def virtual_audio():
    with closing(VirtualAudio()) as audio:
        yield audio


@pytest.fixture
def server(monkeypatch):
    """A scripted voice server on loopback, with the API key "secret"."""
    with ScriptedServer() as server:
        monkeypatch.setenv(list_key_variables(server.url)[-1], "secret")
        server.routes = {"/v1/audio/speech": make_audio_response(), "/v1/tts": make_audio_response()}
        yield server
