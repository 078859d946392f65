"""Determines whether the text sent to a model stays on this computer."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

import psutil

from companion.core.errors import CompanionError
from companion.core.http import build_client_options
from companion.core.settings.models import ModelSettings, Provider
from companion.core.types.locality import Locality
from companion.providers.addresses import get_base_url, get_origin, is_loopback
from companion.providers.chat.context_probe import fetch_json
from companion.providers.keys import ApiKeyStore

if TYPE_CHECKING:
    import httpx2

_TUNNEL_PROGRAMS = frozenset({"ssh", "sshd", "sshd-session", "putty", "plink", "socat", "kubectl", "cloudflared"})


def get_address_locality(choice: ModelSettings) -> Locality:
    """Return what follows from `choice` without a request."""
    if choice.provider is Provider.BUILTIN:
        return Locality.LOCAL
    with suppress(CompanionError):
        # A local Ollama forwards models with these tags to its cloud service.
        if is_loopback(get_base_url(choice)) and not choice.model.endswith((":cloud", "-cloud")):
            return Locality.UNVERIFIED
    return Locality.REMOTE


async def probe_locality(choice: ModelSettings, keys: ApiKeyStore) -> Locality:
    """Ask a loopback server whether it runs the model itself. No request goes to any other address."""
    if (locality := get_address_locality(choice)) is not Locality.UNVERIFIED:
        return locality
    url = get_base_url(choice)
    if await asyncio.to_thread(_is_tunnel, get_origin(url)[2]):
        return Locality.REMOTE
    try:
        key = await keys.get_key(url)
    except CompanionError:
        return Locality.UNVERIFIED
    async with await asyncio.to_thread(_create_client, key) as http:
        root_url = url.removesuffix("/v1")
        if choice.provider is Provider.OLLAMA or "version" in await fetch_json(http, f"{root_url}/api/version"):
            return await _probe_ollama(http, root_url, choice.model)
        # Only llama.cpp and its forks report the file that they have loaded.
        has_model_file = (await fetch_json(http, f"{root_url}/props")).get("model_path", "none") != "none"
        return Locality.LOCAL if has_model_file else Locality.UNVERIFIED


async def _probe_ollama(http: "httpx2.AsyncClient", root_url: str, model: str) -> Locality:
    """A model created from a cloud model can have any name. Ollama's SDK drops the field that reveals it."""
    if not model:
        entries = (await fetch_json(http, f"{root_url}/api/tags")).get("models")
        if not (isinstance(entries, list) and len(entries) == 1 and isinstance(entries[0], dict)):
            return Locality.UNVERIFIED
        model = str(entries[0].get("model"))
    description = await fetch_json(http, f"{root_url}/api/show", {"model": model})
    if description.get("remote_host"):
        return Locality.REMOTE
    return Locality.LOCAL if description.get("model_info") else Locality.UNVERIFIED


def _create_client(key: str) -> "httpx2.AsyncClient":
    import httpx2

    headers = {"authorization": f"Bearer {key}"} if key else {}
    return httpx2.AsyncClient(**build_client_options(True, (), lambda: headers))


def _is_tunnel(port: int) -> bool:
    """Return whether a port forwarder listens on `port`. A server behind one answers like a local server."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.name().lower().removesuffix(".exe") in _TUNNEL_PROGRAMS and any(
                connection.status == psutil.CONN_LISTEN and connection.laddr.port == port
                for connection in process.net_connections("tcp")
            ):
                return True
    return False
