"""An asyncio event loop on top of Qt's."""

import sys
from collections.abc import AsyncGenerator
from typing import Any

import qasync
from PySide6.QtCore import QCoreApplication


class QtEventLoop(qasync.QEventLoop):  # type: ignore[misc]
    """Closes abandoned async generators on the loop, which asyncio's loops do and qasync's does not.

    A cancelled stream leaves generators in its HTTP client, and the garbage collector cannot await their cleanup.
    """

    def __init__(self, application: QCoreApplication) -> None:
        super().__init__(application)
        sys.set_asyncgen_hooks(finalizer=self._close_generator)

    def _close_generator(self, generator: AsyncGenerator[Any, Any]) -> None:
        if not self.is_closed():
            self.call_soon_threadsafe(lambda: self.create_task(generator.aclose()))
