"""Times coroutines on the Qt event loop, and records the loop's longest pause."""

import asyncio
import gc
import sys
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass

from PySide6.QtCore import QCoreApplication

from tests.support.qt_loop import create_qt_runner
from ui.shell.launch import GIL_SWITCH_SECONDS

POLL_SECONDS = 0.005


@dataclass
class TimingResult:
    seconds: float = 0
    cpu_seconds: float = 0
    longest_pause: float = 0


def run_on_qt_loop(coroutine):
    sys.setswitchinterval(GIL_SWITCH_SECONDS)
    gc.freeze()
    with create_qt_runner(QCoreApplication.instance() or QCoreApplication()) as runner:
        return runner.run(coroutine)


@asynccontextmanager
async def measure_time():
    timing, running = TimingResult(), True

    async def sample_pauses(last_time):
        while running:
            await asyncio.sleep(POLL_SECONDS)
            now = time.perf_counter()
            timing.longest_pause, last_time = max(timing.longest_pause, now - last_time - POLL_SECONDS), now

    start, cpu_start = time.perf_counter(), time.process_time()
    sampler = asyncio.create_task(sample_pauses(start))
    await asyncio.sleep(0)
    try:
        yield timing
    finally:
        timing.seconds, timing.cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
        running = False
        await sampler
