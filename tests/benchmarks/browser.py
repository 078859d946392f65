"""Benchmarks the memory browser and tier inspector on 20,000 memories: `python -m tests.benchmarks.browser`."""

import asyncio
import os
import tempfile
import time
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QApplication

from companion.runtime.app import Companion
from tests.benchmarks.large_dataset import copy_large_dataset, generate_names
from tests.benchmarks.timing import run_on_qt_loop
from tests.benchmarks.window_scenarios import poll_until, report_latency, report_pauses
from tests.ui.driver import find_by_name
from ui.memory.provenance import DependantsSection
from ui.shell.shell import WindowController
from ui.shell.window import MainWindow
from ui.widgets.reloader import DataReloader


async def wait_for_reloaders(window, exclude=()):
    await asyncio.sleep(0)
    reloaders = [
        reloader for reloader in window.findChildren(DataReloader) if not isinstance(reloader.parent(), exclude)
    ]
    await poll_until(lambda: all(not reloader._task or reloader._task.done() for reloader in reloaders))
    window.repaint()


async def time_steps(window, label, steps, late_label=""):
    """Time each of `steps` until it is drawn. The time including a memory's dependants is reported as `late_label`."""
    wall_times, cpu_times, total_times = [], [], []
    async with report_pauses(label):
        for step in steps:
            await asyncio.sleep(0.02)
            start, cpu_start = time.perf_counter(), time.process_time()
            step()
            await wait_for_reloaders(window, exclude=DependantsSection)
            wall_times.append(time.perf_counter() - start)
            cpu_times.append(time.process_time() - cpu_start)
            await wait_for_reloaders(window)
            total_times.append(time.perf_counter() - start)
    report_latency(label.capitalize(), wall_times, 100)
    report_latency("  in processor time", cpu_times, 100)
    if late_label:
        report_latency(f"  {late_label}", total_times, "none")


async def measure_scrolling(label, cards):
    bar = cards.verticalScrollBar()
    async with report_pauses(label):
        for _ in range(200):
            bar.setValue(bar.value() + 1000)
            await asyncio.sleep(0.016)
    print(f"  reached row {cards.count():,}")


async def run_benchmark(paths):
    app, window = await Companion.open(paths), MainWindow(paths)
    window.resize(1280, 800)
    window.show()
    shell = WindowController(app, window)
    context = shell.context
    await shell.open()
    await app.search.recall_hits(context.persona.id, "Loads the embedder and the index")
    for name in ("settings", "persona", "tiers", "memory"):
        await time_steps(window, f"opening {name} for the first time", [partial(context.show_pane, name)])
    pane = window.stack.currentWidget()
    chips = [
        find_by_name(pane, name)[0].click for name in ("Facts", "Events", "People", "Topics", "Documents", "Facts")
    ]
    await time_steps(window, "switching kinds", chips * 2)
    rows = [partial(pane.cards.setCurrentRow, row) for row in range(12)]
    await time_steps(window, "choosing a memory", rows, late_label="until what depends on it is listed too")
    queries = [name[:length] for name in generate_names(4, 5) for length in range(1, 7)]
    await time_steps(window, "searching", [lambda text=text: pane.search.setText(text) for text in [*queries, ""]])
    await measure_scrolling("scrolling the browser", pane.cards)
    async with report_pauses("learning while scrolled far down"):
        await app.memories.create_memory(context.persona.id, "Likes tea")
        await poll_until(lambda: pane.cards.entries[0].title == "Likes tea")
        await asyncio.sleep(0.1)
    await time_steps(window, "switching back from far down", chips[1:2])
    await time_steps(window, "selecting all", [pane.cards.selectAll])
    context.show_pane("tiers")
    await measure_scrolling("scrolling the cold tier", list(window.stack.currentWidget().columns.values())[-1].cards)
    await shell.close()
    await app.close()


if __name__ == "__main__":
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    with tempfile.TemporaryDirectory() as directory:
        QApplication()
        run_on_qt_loop(run_benchmark(copy_large_dataset(Path(directory))))
