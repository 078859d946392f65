"""Prints streamed replies to an output that can't retract text."""

import asyncio
from collections.abc import Callable

PAUSE_SECONDS = 1.0
"""Reasoning streams continuously. If the server pauses this long, the buffered text is printed as progress."""


class ReplyPrinter:
    def __init__(self, write: Callable[[str], None]) -> None:
        self.is_buffering = False
        """Set for a reply whose start may turn out to be reasoning."""
        self._write = write
        self._text = self._printed_text = ""
        self._timer: asyncio.TimerHandle | None = None

    def update_text(self, text: str) -> None:
        # An empty update retracts the reasoning, so what follows is the reply.
        self._text, self.is_buffering = text, self.is_buffering and bool(text)
        if self.is_buffering:
            self._cancel_timer()
            self._timer = asyncio.get_running_loop().call_later(PAUSE_SECONDS, self._flush_text)
        else:
            self._flush_text()

    def end_reply(self) -> None:
        self._flush_text()
        self._write("\n" if self._printed_text else "")
        self._text = self._printed_text = ""

    def _flush_text(self) -> None:
        self._cancel_timer()
        is_appended = self._text.startswith(self._printed_text)
        self._write(self._text.removeprefix(self._printed_text) if is_appended else "\n" + self._text)
        self._printed_text = self._text

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
