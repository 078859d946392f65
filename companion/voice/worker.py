"""A child process that keeps one model loaded. If a corrupt model crashes it, the next call restarts it."""

import asyncio
import multiprocessing
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from companion.core.child_process import ChildProcess
from companion.core.errors import CompanionError, ModelError
from companion.core.i18n import tr

T = TypeVar("T")


class SpeechWorker:
    def __init__(self) -> None:
        self._process: ChildProcess | None = None
        self._pipe: Any = None
        # A single thread ensures that a cancelled call's result is read before the next call is sent.
        self._executor = ThreadPoolExecutor(1, "voice")

    async def call_function(self, function: Callable[..., T], *arguments: object) -> T:
        """Run `function` in the child. Re-raises a CompanionError; any other failure raises ChildProcessError."""
        if not (self._process and self._process.is_alive):
            self._close_pipe()
            self._pipe, child_pipe = multiprocessing.Pipe()
            with child_pipe:
                self._process = ChildProcess(_start_request_thread, child_pipe)
        process = self._process
        try:
            result: T = await asyncio.wrap_future(self._executor.submit(_call_remote, self._pipe, function, arguments))
        except (EOFError, OSError) as error:
            await process.kill()
            raise ChildProcessError("The speech worker process exited before returning a result") from error
        if isinstance(result, Exception):
            raise result
        return result

    async def close(self) -> None:
        if self._process:
            await self._process.kill()
        self._close_pipe()
        await asyncio.to_thread(self._executor.shutdown)

    def _close_pipe(self) -> None:
        if self._pipe:
            self._executor.submit(self._pipe.close)
            self._pipe = None


def _call_remote(pipe: Any, function: Callable[..., object], arguments: tuple[object, ...]) -> Any:
    pipe.send((function, arguments))
    return pipe.recv()


def _start_request_thread(pipe: Any) -> None:
    threading.Thread(target=_handle_requests, args=(pipe,), daemon=True).start()


def _handle_requests(pipe: Any) -> None:
    with pipe:
        while True:
            function, arguments = pipe.recv()
            try:
                result = function(*arguments)
            except CompanionError as error:
                result = error
            except ImportError as error:
                message = tr("A library that voice needs can't be loaded: {cause}.").format(cause=error)
                result = ModelError(message, tr("Install Companion again."))
            except Exception as error:
                result = ChildProcessError(type(error).__name__)
            pipe.send(result)
