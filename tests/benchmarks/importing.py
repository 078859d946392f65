"""Measures an import's time until keyword search works, its peak memory and its event-loop stalls.

python -m tests.benchmarks.importing [--messages 100000] [FORMAT ...]
"""

import argparse
import asyncio
import random
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from itertools import accumulate
from pathlib import Path

import psutil

from companion.core.paths import AppPaths
from companion.importing.role_mapping import build_answers
from companion.runtime.app import Companion
from tests.benchmarks.import_formats import WRITERS
from tests.benchmarks.timing import measure_time, run_on_qt_loop
from tests.importing.samples import START_TIME, ignore_progress

SEARCH_TERM = "quokka"
TURNS_PER_DAY = 50


def generate_messages(count):
    """Yield `count` messages of about 20 Zipf-distributed random words. The last message is `SEARCH_TERM`."""
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshrdlucm", k=rng.randint(3, 9))) for _ in range(20_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    for index in range(count):
        day, turn = divmod(index, TURNS_PER_DAY)
        text = " ".join(rng.choices(words, cum_weights=weights, k=rng.randint(5, 35)))
        yield (
            ("Sam", "Ana")[index % 2],
            START_TIME + timedelta(day, 20 * turn),
            SEARCH_TERM if index == count - 1 else text,
        )


async def measure_import(format_name, count, directory):
    path = directory / "export"
    WRITERS[format_name](path, generate_messages(count))
    app = await Companion.open(AppPaths.from_directory(directory / "home"))
    persona = await app.personas.resolve_persona(None)
    process, write_times, rss_samples = psutil.Process(), [], []

    async def probe_write_latency():
        while True:
            rss_samples.append(process.memory_info().rss)
            write_start = time.perf_counter()
            await app.set_state("probe", len(write_times))
            write_times.append(time.perf_counter() - write_start)
            await asyncio.sleep(0.25)

    probe_task = asyncio.create_task(probe_write_latency())
    async with measure_time() as timing:
        start = time.perf_counter()
        preview = await app.imports.preview_import([path], None, ignore_progress)
        preview_seconds = time.perf_counter() - start
        answers = build_answers(preview, "Sam", None, None)
        report = await app.imports.start_import([path], persona.id, preview, answers, ignore_progress)
    probe_task.cancel()
    hits = await app.search.search_messages(report.persona_id, SEARCH_TERM)
    await app.close()
    assert report.added_count == count
    assert [hit.text for hit in hits] == [SEARCH_TERM]
    print(
        f"{format_name:13} {count:7,} messages: {timing.seconds:5.1f} s"
        f" (preview {preview_seconds:.1f}, CPU {timing.cpu_seconds:.1f});"
        f" memory +{(max(rss_samples) - rss_samples[0]) >> 20} MB;"
        f" longest pause of the loop {1000 * timing.longest_pause:.0f} ms,"
        f" longest wait of another write {1000 * max(write_times):.0f} ms"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=100_000)
    parser.add_argument("formats", nargs="*", metavar="FORMAT", help=", ".join(WRITERS))
    arguments = parser.parse_args()
    if len(arguments.formats) == 1:
        with tempfile.TemporaryDirectory() as directory:
            run_on_qt_loop(measure_import(arguments.formats[0], arguments.messages, Path(directory)))
        return
    # Run each format in its own process, so that memory measurements are independent.
    format_names = arguments.formats or list(WRITERS)
    for format_name, count in [
        (format_names[0], arguments.messages // 4),
        *((format_name, arguments.messages) for format_name in format_names),
    ]:
        subprocess.run([sys.executable, "-m", __spec__.name, format_name, f"--messages={count}"], check=True)


if __name__ == "__main__":
    main()
