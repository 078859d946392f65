"""Queries a model's context size through server-specific endpoints, since the OpenAI protocol has none."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from companion.core.errors import ModelError

if TYPE_CHECKING:
    import httpx2

FALLBACK_CONTEXT_SIZE = 4096
"""The default context size of Ollama and LM Studio."""

_CONTEXT_SIZE_FIELDS = (
    "loaded_context_length",
    "max_model_len",
    "context_length",
    "context_window",
    "max_input_tokens",
)


def parse_context_size(entry: Mapping[str, Any]) -> int | None:
    """Return the context size in `entry`, an item of a server's model list, or None."""
    return next((size for name in _CONTEXT_SIZE_FIELDS if isinstance(size := entry.get(name), int) and size > 0), None)


async def probe_context_size(http: "httpx2.AsyncClient", base_url: str, model: str) -> int | None:
    """Query llama.cpp, KoboldCpp, LM Studio or Ollama for the loaded size, often below the model's maximum."""
    settings = (await fetch_json(http, f"{base_url}/props")).get("default_generation_settings")
    if isinstance(settings, dict) and settings.get("n_ctx"):
        return int(settings["n_ctx"])
    for path, list_name, id_name in (("/api/v0/models", "data", "id"), ("/api/ps", "models", "model")):
        for entry in (await fetch_json(http, base_url + path)).get(list_name) or ():
            if entry.get(id_name) in (model, f"{model}:latest") and (size := parse_context_size(entry)):
                return size
    return None


async def fetch_json(http: "httpx2.AsyncClient", url: str, payload: object = None) -> dict[str, Any]:
    """Return the JSON object from a GET of `url` or a POST of `payload`, or an empty dict if the request fails."""
    import httpx2

    try:
        response = await http.request("POST" if payload else "GET", url, json=payload, timeout=5)
        body = response.raise_for_status().json()
    except (httpx2.HTTPError, ValueError, ModelError):
        return {}
    return body if isinstance(body, dict) else {}
