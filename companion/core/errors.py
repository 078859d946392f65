"""Errors that the user can act on. Any other exception is a bug."""

from enum import StrEnum


class CompanionError(Exception):
    """An error shown to the user: `message` states the failure and optional `advice` the remedy."""

    def __init__(self, message: str, advice: str = "") -> None:
        super().__init__(message, advice)
        self.message = message
        self.advice = advice

    def __str__(self) -> str:
        return f"{self.message} {self.advice}".strip()


class InputError(CompanionError):
    """The user's input (text, option or file) is invalid."""


class StorageError(CompanionError):
    """The data directory can't be read or written."""


class HomeInUseError(StorageError):
    """Another process holds the lock on the data directory."""


class ModelErrorKind(StrEnum):
    NOT_CONFIGURED = "not set up"
    UNREACHABLE = "unreachable"
    REFUSED = "refused"
    BUSY = "busy"
    NO_CREDIT = "no credit"
    OVERFLOW = "overflow"
    INVALID_RESPONSE = "bad answer"
    CAP_REACHED = "cap reached"


class ModelError(CompanionError):
    """A model request failed or returned an unusable response."""

    def __init__(
        self, message: str, advice: str = "", error_kind: ModelErrorKind = ModelErrorKind.INVALID_RESPONSE
    ) -> None:
        super().__init__(message, advice)
        self.error_kind = error_kind
