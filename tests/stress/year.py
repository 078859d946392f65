"""Simulates a year in one process, and fails if latency or memory grows: python -m tests.stress.year [TURNS]

The model is scripted, and times are this process's CPU time, which excludes Chroma's.
"""

import asyncio
import gc
import random
import re
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

import psutil

from companion.core.paths import AppPaths
from companion.runtime.app import Companion
from tests.support.clock import ManualClock
from tests.support.consolidation import make_extracted_item, script_responses
from tests.support.embedder import load_real_embedder
from tests.support.filler import generate_filler
from tests.support.scripted_model import ScriptedModel
from tests.support.services import get_services

SAMPLE_COUNT = 10
TURNS_PER_SESSION = 14
MAX_SLOWDOWN = 1.5
MAX_MEMORY_GROWTH = 1.2
_NAMES = ["Maya", "Tom", "Ines", "Kofi", "Wen", "Olga", "Raj", "Bea", "Yusuf", "Noor"]
_ACTIONS = ["went hiking in", "started a course in", "found a flat in", "bought a bicycle in", "ran a race in"]
_CITIES = ["Leeds", "Porto", "Ghent", "Turin", "Malmö", "Kraków", "Lyon", "Cork", "Graz", "Split", "Riga"]


@dataclass(frozen=True)
class ResourceSample:
    turn_count: int
    milliseconds: float
    """The median turn time since the previous sample."""
    megabytes: float
    """Resident memory, including child processes."""
    object_count: int
    backup_count: int


def generate_messages(count):
    choose = random.Random(0).choice
    for turn, filler in enumerate(generate_filler(count)):
        disclosure = f"My friend {choose(_NAMES)} {choose(_ACTIONS)} {choose(_CITIES)}."
        yield (disclosure, filler, f"What did I tell you about {choose(_NAMES)}?", filler)[turn % 4]


def extract_memories(input_text):
    return {"memories": [make_extracted_item(quote) for quote in re.findall(r"My friend [^.]+\.", input_text)]}


def measure_rss_megabytes():
    process = psutil.Process()
    return sum(member.memory_info().rss for member in (process, *process.children())) / 1e6


async def simulate_turns(app, clock, model, count):
    """Run `count` turns, and yield a ResourceSample after each tenth of them."""
    chat = app.chat.open((await app.personas.resolve_persona(None)).id)
    durations = []
    for turn, text in enumerate(generate_messages(count), 1):
        model.default_reply = next(generate_filler(1, seed=count + turn))
        started = time.process_time()
        await chat.send_message(text)
        await chat.wait_until_idle()
        durations.append(time.process_time() - started)
        assert (await chat.list_messages(limit=1))[0].text == model.default_reply
        clock.advance(minutes=1)
        await get_services(app).index.index_in_background()
        if turn % TURNS_PER_SESSION == 0:
            clock.advance(days=365 * TURNS_PER_SESSION / count)
            await app.run_pending_work()
        model.requests.clear()
        if turn % (count // SAMPLE_COUNT) == 0:
            gc.collect()
            backup_count = len(await app.backups.list_backups())
            yield ResourceSample(
                turn, 1000 * statistics.median(durations), measure_rss_megabytes(), len(gc.get_objects()), backup_count
            )
            durations.clear()


async def simulate_year(directory, count):
    load_real_embedder()
    clock, model, samples = ManualClock(), ScriptedModel(), []
    script_responses(model, Extraction=extract_memories)
    app = await Companion.open(AppPaths.from_directory(directory), clock, lambda _: model)
    try:
        print("turns  ms a turn    MB   objects  backups")
        async for sample in simulate_turns(app, clock, model, count):
            columns = (
                f"{sample.milliseconds:10.1f} {sample.megabytes:5.0f} {sample.object_count:9} {sample.backup_count:8}"
            )
            print(f"{sample.turn_count:5}", columns, flush=True)
            samples.append(sample)
    finally:
        await app.close()
    return samples


def main(count=5000):
    with tempfile.TemporaryDirectory() as directory:
        samples = asyncio.run(simulate_year(Path(directory), count))
    # Skip the first sample: the prompt is not yet full, and Chroma has not started.
    early, late = samples[1:4], samples[-3:]
    slowdown, growth = (
        statistics.median(map(get_metric, late)) / statistics.median(map(get_metric, early))
        for get_metric in (attrgetter("milliseconds"), attrgetter("megabytes"))
    )
    print(f"Late against early: {slowdown:.2f} times the time a turn, and {growth:.2f} times the memory.")
    return slowdown > MAX_SLOWDOWN or growth > MAX_MEMORY_GROWTH


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
