"""API keys, scoped to an origin and read from the system keyring or the environment."""

import asyncio
import os
import re
from contextlib import suppress

from companion.core.errors import InputError, ModelError, StorageError
from companion.core.i18n import tr
from companion.providers.addresses import get_origin

KEYRING_SERVICE = "companion-desktop"
_VENDOR_VARIABLES = (
    ("OPENAI_API_KEY", "OPENAI_BASE_URL", "https://api.openai.com"),
    ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
    ("OLLAMA_API_KEY", "", "https://ollama.com"),
    ("OPENROUTER_API_KEY", "", "https://openrouter.ai"),
)
"""Each entry has the key variable, the variable that overrides the base URL, and the default base URL."""


class ApiKeyStore:
    def __init__(self) -> None:
        self._cache: dict[str, str] = {}

    async def get_key(self, url: str) -> str:
        """Return the key for the origin of `url`, or an empty string."""
        account = _get_account(url)
        if account not in self._cache:
            stored_key = await asyncio.to_thread(_read_keyring, account)
            self._cache.setdefault(account, stored_key)
        environment_keys = (os.environ.get(name, "").strip() for name in list_key_variables(url))
        return _validate_key(self._cache[account] or next(filter(None, environment_keys), ""))

    async def set_key(self, url: str, key: str) -> None:
        """Store `key` for the origin of `url`. An empty `key` deletes the stored key."""
        key = _validate_key(key.strip())
        await asyncio.to_thread(_write_keyring, url, key)
        self._cache[_get_account(url)] = key


def list_key_variables(url: str) -> list[str]:
    """Return the environment variables that may hold the key for `url`, vendor variables first."""
    origin = scheme, host, port = get_origin(url)
    names = []
    for name, url_variable, default_url in _VENDOR_VARIABLES:
        with suppress(ModelError):
            if get_origin(os.environ.get(url_variable) or default_url) == origin:
                names.append(name)
    suffix = host if (scheme, port) == ("https", 443) else f"{host}.{port}"
    return [*names, "COMPANION_KEY_" + re.sub(r"\W", "_", suffix.replace("-", "__")).upper()]


def _validate_key(key: str) -> str:
    if not re.fullmatch("[!-~]*", key):
        raise InputError(tr("The key has spaces or other signs that no key has."), tr("Copy it again."))
    return key


def _get_account(url: str) -> str:
    return "{}://{}:{}".format(*get_origin(url))


def _read_keyring(account: str) -> str:
    import keyring.errors

    try:
        return keyring.get_password(KEYRING_SERVICE, account) or ""
    except keyring.errors.KeyringError:
        return ""


def _write_keyring(url: str, key: str) -> None:
    import keyring.errors

    try:
        if key:
            keyring.set_password(KEYRING_SERVICE, _get_account(url), key)
        elif _read_keyring(_get_account(url)):
            keyring.delete_password(KEYRING_SERVICE, _get_account(url))
    except keyring.errors.KeyringError as error:
        message = tr("This computer has no unlocked keyring, and keys are never saved in a file.")
        advice = tr("Put the key in the environment variable {name}, and start Companion again.")
        raise StorageError(message, advice.format(name=list_key_variables(url)[0])) from error
