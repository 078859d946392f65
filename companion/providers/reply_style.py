"""Remembers whether the chat model's replies can be shown as they stream, for outputs that can't retract text."""

from contextlib import suppress

from companion.core.errors import ModelError
from companion.core.ports import StreamEnd
from companion.core.settings.models import ModelSettings, Provider
from companion.core.types.models import DEFAULT_BASE_URLS
from companion.providers.addresses import get_base_url
from companion.store.state import get_state, set_state
from companion.store.transaction import Snapshot, Transaction

STATE_KEY = "chat model reply style"


def record_reply_style(tx: Transaction, choice: ModelSettings, finish: StreamEnd) -> None:
    """Record whether the model sends an unpaired closing tag. A truncated reply may have ended before the tag."""
    if finish.has_unpaired_tag or not (finish.truncated or _get_unpaired_tag_state(tx, choice) is not None):
        set_state(tx, STATE_KEY, {_get_model_key(choice): finish.has_unpaired_tag})


def may_retract_reply(db: Snapshot, choice: ModelSettings) -> bool:
    """Return True unless the model is known not to stream reasoning as plain text."""
    # llama.cpp, OpenAI and Anthropic separate reasoning from the reply themselves.
    with suppress(ModelError):
        vendor_urls = DEFAULT_BASE_URLS[Provider.OPENAI], DEFAULT_BASE_URLS[Provider.ANTHROPIC]
        if choice.provider is Provider.BUILTIN or get_base_url(choice) in vendor_urls:
            return False
    return _get_unpaired_tag_state(db, choice) is not False


def _get_unpaired_tag_state(db: Snapshot, choice: ModelSettings) -> bool | None:
    state: dict[str, bool] = get_state(db, STATE_KEY) or {}
    return state.get(_get_model_key(choice))


def _get_model_key(choice: ModelSettings) -> str:
    return f"{choice.provider} {choice.url} {choice.model}"
