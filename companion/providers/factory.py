"""Creates the chat model client for each provider."""

from pathlib import Path

from companion.core.ports import ChatModel
from companion.core.settings.models import ModelSettings, Provider
from companion.providers.chat.anthropic_messages import AnthropicModel
from companion.providers.chat.ollama_native import OllamaModel
from companion.providers.chat.openai_compatible import OpenAIModel
from companion.providers.chat.server_model import ServerModel
from companion.providers.keys import ApiKeyStore
from companion.providers.local.builtin import BuiltinModel

_CLIENT_CLASSES: dict[Provider, type[ServerModel]] = {
    Provider.OLLAMA: OllamaModel,
    Provider.OPENAI: OpenAIModel,
    Provider.ANTHROPIC: AnthropicModel,
}


def create_chat_model(choice: ModelSettings, models_directory: Path, keys: ApiKeyStore) -> ChatModel:
    if choice.provider is Provider.BUILTIN:
        return BuiltinModel(choice, models_directory)
    return _CLIENT_CLASSES[choice.provider](choice, keys.get_key)


async def list_server_models(choice: ModelSettings, keys: ApiKeyStore) -> list[str]:
    client = _CLIENT_CLASSES[choice.provider](choice, keys.get_key)
    try:
        return sorted(await client.list_model_names(), key=str.casefold)
    finally:
        await client.close()
