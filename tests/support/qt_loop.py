import asyncio
from contextlib import contextmanager
from types import SimpleNamespace

from ui.shell.event_loop import QtEventLoop

# A closed loop's timer is a QObject, and the process crashes if another thread's garbage collection destroys it.
_retained_loops = []


class _AlwaysRunningLoop(QtEventLoop):
    """Stays set as the running loop, because Qt events also resume tasks between a fixture and its test."""

    def run_until_complete(self, future):
        try:
            return super().run_until_complete(future)
        finally:
            asyncio._set_running_loop(self)


@contextmanager
def create_qt_runner(qapp):
    with asyncio.Runner(loop_factory=lambda: _AlwaysRunningLoop(qapp)) as runner:
        _retained_loops.append(runner.get_loop())
        yield SimpleNamespace(run=runner.get_loop().run_until_complete)
    asyncio._set_running_loop(None)
