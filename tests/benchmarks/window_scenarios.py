"""The scenarios that the window benchmark runs inside the app."""

import asyncio
import json
import statistics
import time
from contextlib import aclosing, asynccontextmanager
from functools import partial

import psutil

from companion.runtime.app import Companion
from tests.benchmarks.large_dataset import generate_names
from tests.support.filler import generate_filler
from tests.support.scripted_model import ScriptedModel
from tests.ui.driver import click_button, press_keys
from ui.chat.search import MESSAGE_ID_ROLE
from ui.context import UiContext
from ui.shell.rail import PANE_TITLES
from ui.widgets.reloader import DataReloader


class TimedStreamModel(ScriptedModel):
    """Streams 100 words per second, and records the time of the request."""

    request_time = None

    async def stream_reply(self, request):
        if self.request_time and not self.request_time.done():
            self.request_time.set_result(time.perf_counter())
        async with aclosing(super().stream_reply(request)) as chunks:
            async for chunk in chunks:
                yield chunk
                await asyncio.sleep(0.01)


async def poll_until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.002)


def report_latency(label, seconds, target):
    sorted_ms = sorted(1000 * value for value in seconds)
    p95 = sorted_ms[round(0.95 * (len(sorted_ms) - 1))]
    print(f"{label}: median {statistics.median(sorted_ms):.0f} ms, p95 {p95:.0f} ms (target {target})", flush=True)


@asynccontextmanager
async def report_pauses(label):
    """Print the event loop's longest pause in wall time and in thread CPU time, which system load does not inflate."""
    wall_times, cpu_times = [0.0], [0.0]

    async def sample_pauses():
        while True:
            start, cpu_start = time.perf_counter(), time.thread_time()
            await asyncio.sleep(0.002)
            wall_times.append(time.perf_counter() - start)
            cpu_times.append(time.thread_time() - cpu_start)

    sampler = asyncio.create_task(sample_pauses())
    yield
    sampler.cancel()
    longest = f"{1000 * max(wall_times):.0f} ms, {1000 * max(cpu_times):.0f} ms of work"
    print(f"Longest pause while {label}: {longest} (target 50)", flush=True)


class WindowBenchmark:
    def __init__(self):
        self.model = TimedStreamModel()
        Companion.open = partial(Companion.open, make_model=lambda _: self.model)

    async def run(self, window):
        self.window, self.pane, context = window, window.stack.currentWidget(), window.findChild(UiContext)
        self.app, self.persona_id = context.app, context.persona.id
        self.chat = self.app.chat.open(self.persona_id)
        await self.app.run_pending_work()
        await self.app.search.recall_hits(self.persona_id, "Loads the embedder and the index")
        for step in (
            self.measure_send,
            self.measure_streaming,
            self.measure_scrolling,
            self.measure_search,
            self.measure_pane_switch,
            self.measure_memory,
            self.measure_background_jobs,
            self.measure_idle_cpu,
        ):
            await step()

    async def send_message(self, text):
        self.pane.composer.set_text(text)
        self.model.request_time, press_time = asyncio.Future(), time.perf_counter()
        press_keys(self.pane.composer.field, "Return")
        request_time = await asyncio.wait_for(self.model.request_time, 60)
        await self.chat.wait_until_idle()
        return request_time - press_time

    async def wait_until_drawn(self, page):
        """Wait until every reloader in `page` has finished, then repaint."""
        await asyncio.sleep(0)
        await poll_until(
            lambda: all(not reloader._task or reloader._task.done() for reloader in page.findChildren(DataReloader))
        )
        self.window.repaint()

    async def measure_send(self):
        durations = []
        for person, topic in zip(generate_names(40, 3), generate_names(40, 4), strict=True):
            durations.append(await self.send_message(f"What did {person} say about {topic} at the market?"))
            await asyncio.sleep(0.3)
        report_latency("Enter to the request", durations, 50)

    async def measure_streaming(self):
        self.model.replies.append("\n\n".join(f"- **Point.** {line}" for line in generate_filler(25)))
        async with report_pauses("streaming"):
            await self.send_message("Tell me everything.")
            await asyncio.sleep(0.2)

    async def measure_scrolling(self):
        bar = self.pane.transcript.verticalScrollBar()
        async with report_pauses("scrolling"):
            for _ in range(400):
                bar.setValue(bar.value() - 120)
                await asyncio.sleep(0.016)

    async def measure_search(self):
        self.pane.focus_search()
        search_times, jump_times = [], []
        for name in dict.fromkeys(generate_names(20, 5)):
            start = time.perf_counter()
            self.pane.search.field.setText(name)
            await self.wait_until_drawn(self.pane.search)
            search_times.append((search_end := time.perf_counter()) - start)
            if top_result := self.pane.search.results.item(0):
                await self.pane.show_message(top_result.data(MESSAGE_ID_ROLE))
            await self.wait_until_drawn(self.pane.transcript)
            jump_times.append(time.perf_counter() - search_end)
        report_latency("Searching the chat", search_times, 100)
        report_latency("Jumping to a result", jump_times, "none")
        for _ in range(2):
            press_keys(self.pane.composer.field, "Esc")

    async def measure_pane_switch(self):
        durations = {title: [] for title in reversed(PANE_TITLES.values())}
        for _ in range(6):
            for title, times in durations.items():
                start = time.perf_counter()
                await click_button(self.window.rail, title)
                await self.wait_until_drawn(self.window.stack.currentWidget())
                times.append(time.perf_counter() - start)
        report_latency("Switching panes", [value for times in durations.values() for value in times[1:]], 100)
        first = ", ".join(f"{title} {1000 * times[0]:.0f} ms" for title, times in durations.items() if title != "Chat")
        print(f"Opening each for the first time: {first} (target 100)", flush=True)

    async def measure_memory(self):
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sizes = [process.memory_info().rss / 2**20 for process in processes]
        print(f"Resident: {sum(sizes):.0f} MB, {sizes[0]:.0f} MB of it in the window's process", flush=True)

    async def measure_background_jobs(self):
        lines = (
            {"speaker": ("Sam", "Ana")[number % 2], "time": f"2019-05-{1 + number // 100:02}T10:00:00Z", "text": text}
            for number, text in enumerate(generate_filler(2000, seed=9))
        )
        (path := self.app.paths.data / "old.jsonl").write_text("\n".join(map(json.dumps, lines)))
        async with report_pauses("importing"):
            await self.app.imports.import_files([path], self.persona_id, me="Sam")
        async with report_pauses("consolidating"):
            await self.app.consolidation.consolidate_now(self.persona_id)
            await self.app.tiers.run_maintenance()

    async def measure_idle_cpu(self):
        # Create the backup that the earlier scenarios made due, so that it does not count as idle CPU.
        await self.app.backups.create_backup()
        await self.app.run_pending_work()
        await asyncio.sleep(3)
        start, cpu_start = time.perf_counter(), time.process_time()
        await asyncio.sleep(15)
        print(f"Idle: {(time.process_time() - cpu_start) / (time.perf_counter() - start):.2%} of a core (target 1%)")
