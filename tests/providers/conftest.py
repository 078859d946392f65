import pytest

from companion.core.settings.models import ModelSettings
from companion.providers.factory import create_chat_model
from companion.providers.keys import ApiKeyStore
from tests.support.servers import ScriptedServer


@pytest.fixture
def server():
    with ScriptedServer() as server:
        yield server


@pytest.fixture
def model_factory(runner, app_paths):
    """A function that creates real chat model clients, which are closed after the test."""
    models = []

    def create_model(provider, url="", model="small", **choice):
        models.append(
            create_chat_model(
                ModelSettings(provider=provider, url=url, model=model, **choice), app_paths.models, ApiKeyStore()
            )
        )
        return models[-1]

    yield create_model
    for model in models:
        runner.run(model.close())
