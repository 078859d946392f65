"""Runs a function in a child process that can crash or be killed safely and exits with its parent."""

import asyncio
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from companion.core.errors import CompanionError, ModelError
from companion.core.i18n import tr


class ChildProcess:
    """Calls `target` in a new process, which keeps anything that `target` started running until `kill` is called."""

    def __init__(self, target: Callable[..., object], *arguments: object) -> None:
        context = multiprocessing.get_context("spawn")
        self._result_pipe, child_pipe = context.Pipe(duplex=False)
        self._process = context.Process(target=_run_child, args=(child_pipe, target, arguments), daemon=True)
        with child_pipe:
            self._process.start()
        self._result_future = asyncio.get_running_loop().run_in_executor(None, self._receive_result)

    @property
    def is_alive(self) -> bool:
        return self._process.is_alive()

    async def get_result(self) -> Any:
        """Return the result of `target`. Re-raises its CompanionError; other failures raise ChildProcessError."""
        result = await asyncio.shield(self._result_future)
        if isinstance(result, Exception):
            raise result
        return result

    async def kill(self) -> None:
        self._process.kill()
        await asyncio.to_thread(self._process.join)
        await self._result_future

    def _receive_result(self) -> object:
        with self._result_pipe:
            try:
                return self._result_pipe.recv()
            except (EOFError, OSError):
                return ChildProcessError("the child process exited without a result")


async def call_in_child(target: Callable[..., object], *arguments: object) -> None:
    child = ChildProcess(target, *arguments)
    try:
        await child.get_result()
    except ChildProcessError as error:
        raise ModelError(tr("The model could not be prepared: {cause}.").format(cause=error)) from error
    finally:
        await child.kill()


def _run_child(result_pipe: Connection, target: Callable[..., object], arguments: tuple[object, ...]) -> None:
    # Ctrl+C signals the whole process group, but only the parent should handle it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Discard stdout and stderr: native libraries write to them, including prompt text.
    null_fd = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null_fd, 1)
    os.dup2(null_fd, 2)
    parent_monitor = threading.Thread(target=_exit_with_parent)
    parent_monitor.start()
    try:
        result_pipe.send(target(*arguments))
    except CompanionError as error:
        result_pipe.send(error)
    except Exception as error:
        result_pipe.send(ChildProcessError(str(error)))
    parent_monitor.join()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
    os._exit(0)
