"""Normalization of model server URLs, and loopback checks."""

from ipaddress import ip_address
from urllib.parse import SplitResult, urlsplit

from companion.core.errors import ModelError, ModelErrorKind
from companion.core.i18n import tr
from companion.core.settings.models import ModelSettings, Provider
from companion.core.types.models import DEFAULT_BASE_URLS

_DEFAULT_PORTS = {"http": 80, "https": 443}


def get_base_url(choice: ModelSettings) -> str:
    """Normalize `choice.url` to the base URL that the provider's client expects."""
    url = choice.url.strip() or DEFAULT_BASE_URLS[choice.provider]
    if "://" not in url:
        url = ("http://" if is_loopback(f"http://{url}") else "https://") + url
    url = url.rstrip("/").removesuffix("/chat/completions").removesuffix("/messages")
    if choice.provider is Provider.OPENAI:
        return url if _parse_url(url).path else f"{url}/v1"
    _parse_url(url)
    return url.removesuffix("/v1").removesuffix("/api" if choice.provider is Provider.OLLAMA else "")


def get_origin(url: str) -> tuple[str, str, int]:
    """Return the scheme, host and port of `url`. API keys are scoped to this origin."""
    parts = _parse_url(url)
    return parts.scheme, parts.hostname or "", parts.port or _DEFAULT_PORTS[parts.scheme]


def get_host(url: str) -> str:
    """Return the host and port of `url`, for display."""
    return _parse_url(url).netloc


def is_loopback(url: str) -> bool:
    host = get_origin(url)[1]
    try:
        host_ip = ip_address(host)
    except ValueError:
        return host == "localhost"
    return host_ip.is_loopback or host_ip.is_unspecified


def is_openai_host(url: str) -> bool:
    return f".{get_origin(url)[1]}".endswith(".api.openai.com")


def _parse_url(url: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        is_valid = parts.scheme in _DEFAULT_PORTS and host and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        is_valid = False
    if not is_valid or " " in url or not url.isprintable():
        raise ModelError(
            tr("The model's address is not a web address."),
            tr("Write it like http://localhost:8080/v1, with no name or password in it."),
            ModelErrorKind.NOT_CONFIGURED,
        )
    return parts
