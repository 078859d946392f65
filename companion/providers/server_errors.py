"""Classifies server errors and converts them to user-facing `ModelError`s."""

import re
from collections.abc import Mapping

from companion.core.errors import ModelError, ModelErrorKind
from companion.core.i18n import tr
from companion.core.text import sanitize_text, truncate_text

_OVERFLOW = re.compile(
    r"exceed_context|context.(length|size|window|overflow)|maximum context|prompt is too long|n_keep", re.IGNORECASE
)
_CONTEXT_SIZE = re.compile(r"(?:n_ctx\W+|context (?:length|size)(?: is| of)?(?: only)? \(?|tokens > )(\d{3,})")
_NO_CREDIT = re.compile("insufficient.(quota|credit|balance)|credit balance", re.IGNORECASE)
_BUSY = re.compile("overloaded|rate.limit", re.IGNORECASE)


class ServerResponseError(Exception):
    """An error sent by a server, either as an HTTP error status or inside a successful response."""

    def __init__(self, status: int, body: object, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(status)
        self.details = str(body)
        body = _unwrap_error(body)
        fields = body if isinstance(body, dict) else {"message": body}
        code = fields.get("code")
        self.status = code if status < 300 and isinstance(code, int) else status
        self.message = str(fields.get("message") or fields.get("msg") or "")
        retry_after = (headers or {}).get("retry-after", "")
        self.retry_after = int(retry_after) if retry_after.isdecimal() else None

    @property
    def error_kind(self) -> ModelErrorKind:
        if self.status == 402 or _NO_CREDIT.search(self.details):
            return ModelErrorKind.NO_CREDIT
        if self.status in (408, 429, 502, 503, 504, 529) or _BUSY.search(self.details):
            return ModelErrorKind.BUSY
        if self.status == 413 or _OVERFLOW.search(self.details):
            return ModelErrorKind.OVERFLOW
        is_misconfigured = self.status in (401, 404) or 300 <= self.status < 400
        return ModelErrorKind.NOT_CONFIGURED if is_misconfigured else ModelErrorKind.REFUSED

    @property
    def reported_context_size(self) -> int | None:
        match = _CONTEXT_SIZE.search(self.details) if self.error_kind is ModelErrorKind.OVERFLOW else None
        return int(match[1]) if match else None

    def mentions_any(self, *markers: str) -> bool:
        return any(marker in self.details for marker in markers)

    def to_model_error(self, host: str, model: str, key: str) -> ModelError:
        error_kind = self.error_kind
        if error_kind is ModelErrorKind.NO_CREDIT:
            template, advice = tr("Your account at {host} is out of credit."), tr("Top it up, or choose another model.")
        elif error_kind is ModelErrorKind.BUSY:
            template, advice = tr("{host} is too busy to answer."), tr("Try again in a moment.")
        elif error_kind is ModelErrorKind.OVERFLOW:
            template = tr("That is more than the model can read at once.")
            advice = tr("Try again with a shorter message, or check the context size in Settings.")
        elif self.status == 401:
            template = tr("{host} did not accept the key.") if key else tr("{host} needs a key.")
            advice = tr("Enter it in Settings.")
        elif self.status == 404 and model:
            template = tr("{host} has no model called {model}.")
            advice = tr("Check the model and the address in Settings.")
        elif error_kind is ModelErrorKind.NOT_CONFIGURED:
            template, advice = tr("No model server answers at that address on {host}."), tr("Check it in Settings.")
        else:
            template, advice = tr("{host} answered with an error: {message}"), tr("Try again, or choose another model.")
        message = self.message.replace(key, "…") if key else self.message
        message = truncate_text(sanitize_text(message), 200) or str(self.status)
        return ModelError(template.format(host=host, model=model, message=message), advice, error_kind)


def _unwrap_error(body: object) -> object:
    """Return the innermost error of `body`. Gemini wraps its error object in an array."""
    if isinstance(body, list) and body:
        return _unwrap_error(body[0])
    if isinstance(body, dict) and (inner := body.get("error") or (not body.get("message") and body.get("detail"))):
        return _unwrap_error(inner)
    return body


def make_unreachable_error(host: str) -> ModelError:
    return ModelError(
        tr("The connection to {host} failed.").format(host=host),
        tr("Check that the server is running and that the address is right, then try again."),
        ModelErrorKind.UNREACHABLE,
    )


def make_invalid_response_error(host: str) -> ModelError:
    return ModelError(
        tr("{host} answered with something that is not a model's reply.").format(host=host),
        tr("Check the address and the kind of server in Settings."),
    )
