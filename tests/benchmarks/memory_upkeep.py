"""Times tier maintenance on 100,000 memories, and browser queries and bulk writes on 20,000."""

import asyncio
import gc
import random
import statistics
import tempfile
import time
from datetime import timedelta
from pathlib import Path

from sqlalchemy import insert

from companion.core.paths import AppPaths
from companion.core.types.browsing import MemoryFilter
from companion.core.types.memories import Evidence, MemoryKind, MemoryOrigin, MemoryStatus, NewMemory, Tier
from companion.core.types.messages import Role
from companion.core.types.personas import PersonaProfile
from companion.memory.policy import MemoryPolicy
from companion.memory.writing.writer import store_memories
from companion.runtime.app import Companion
from companion.store.tables.memories import MemoryRow
from companion.store.tables.messages import MessageRow, SessionRow
from tests.support.clock import ManualClock
from tests.support.services import get_db

WORDS = [f"word{number}" for number in range(5000)]
WEIGHTS = [1 / (rank + 10) for rank in range(len(WORDS))]


def generate_sentences(count):
    words = random.Random(1).choices(WORDS, WEIGHTS, k=count * 7)
    return [" ".join(words[offset : offset + 7]) for offset in range(0, len(words), 7)]


async def time_operation(label, operation, repeats=1):
    """Print the median duration of `operation` over `repeats` runs, and the longest event-loop stall."""
    pauses, wall_times, cpu_times = [0.0], [], []

    async def sample_pauses():
        while True:
            start = time.perf_counter()
            await asyncio.sleep(0.001)
            pauses.append(time.perf_counter() - start)

    sampler = asyncio.create_task(sample_pauses())
    for _ in range(repeats):
        start, cpu_start = time.perf_counter(), time.process_time()
        result = await operation()
        wall_times.append(time.perf_counter() - start)
        cpu_times.append(time.process_time() - cpu_start)
    sampler.cancel()
    wall, cpu, pause = (
        1000 * seconds for seconds in (statistics.median(wall_times), statistics.median(cpu_times), max(pauses))
    )
    print(f"{label:<44}{wall:8.0f} ms   CPU {cpu:6.0f} ms   longest pause {pause:4.0f} ms", flush=True)
    return result


async def benchmark_maintenance(app, clock, persona_id):
    def insert_memories(tx):
        rng, rows = random.Random(2), []
        for index in range(100_000):
            timestamp = tx.now - timedelta(days=rng.uniform(0, 29))
            times = {"said_at": timestamp, "changed_at": timestamp, "moved_at": timestamp}
            rows.append({"persona_id": persona_id, "text": f"m{index}", "kind": MemoryKind.FACT, "tokens": 2} | times)
        tx.connection().execute(insert(MemoryRow).values(origin=MemoryOrigin.DETECTED), rows)

    await get_db(app).write(insert_memories)
    for label, days in [("nothing due", 0), ("after two days", 2), ("every memory due", 400)]:
        clock.advance(days=days)
        print("   ", (await time_operation(f"Pass over 100,000, {label}", app.tiers.run_maintenance)).summary)


async def benchmark_browsing(app, clock, persona_id):
    db, texts = get_db(app), generate_sentences(20_000)
    times = [clock.now() - timedelta(hours=len(texts) - i) for i in range(len(texts))]

    def insert_messages(tx):
        tx.add_all(
            SessionRow(persona_id=persona_id, started_at=timestamp, last_at=timestamp) for timestamp in times[::100]
        )
        tx.flush()
        statement = insert(MessageRow).values(persona_id=persona_id, role=Role.USER, noticed=True)
        rows = [{"text": text, "time": times[i], "session_id": 1 + i // 100} for i, text in enumerate(texts)]
        tx.connection().execute(statement, rows)

    async def store_batches():
        for i in range(0, len(new_memories), 500):
            await db.write(store_memories, new_memories[i : i + 500], MemoryPolicy.from_settings(app.settings))

    await db.write(insert_messages)
    defaults = {"persona_id": persona_id, "kind": MemoryKind.FACT, "origin": MemoryOrigin.DETECTED}
    new_memories = [
        NewMemory(**defaults, text=text, said_at=timestamp, evidence=(Evidence(quote=text, message_id=row_id),))
        for row_id, (text, timestamp) in enumerate(zip(texts, times, strict=True), 1)
    ]
    await time_operation("Store 20,000", store_batches)
    memories, tiers = app.memories, app.tiers
    queries = {
        "First page": lambda: memories.get_page(persona_id, MemoryFilter()),
        "Last page": lambda: memories.get_page(persona_id, MemoryFilter(), 19_900),
        "Filtered page": lambda: memories.get_page(
            persona_id, MemoryFilter(kinds={MemoryKind.FACT}, since=times[9000])
        ),
        "Trash": lambda: memories.get_page(persona_id, MemoryFilter(status=MemoryStatus.RETRACTED)),
        "Counts": lambda: memories.get_counts(persona_id),
        "Detail": lambda: memories.get_detail(777),
        "Tier overview": lambda: tiers.get_overview(persona_id),
        "Tier column": lambda: tiers.list_tier_entries(persona_id, Tier.WARM),
        "Chart": lambda: tiers.list_daily_counts(persona_id),
    }
    for label, query in queries.items():
        await time_operation(label, query, repeats=9)
    await time_operation("Trash one", lambda: memories.trash_memories([777]))
    await time_operation("Trash 100", lambda: memories.trash_memories(range(1000, 1100)))
    await time_operation("Preview an erasure", lambda: memories.preview_erasure(phrase="word4321"))
    await time_operation("Erase", lambda: memories.erase_content(phrase="word4321"))


async def main():
    gc.freeze()  # The window also freezes the heap after startup.
    for benchmark in (benchmark_maintenance, benchmark_browsing):
        with tempfile.TemporaryDirectory() as directory:
            clock = ManualClock()
            app = await Companion.open(AppPaths.from_directory(Path(directory)), clock)
            try:
                await benchmark(app, clock, (await app.personas.create_persona(PersonaProfile(name="Robin"))).id)
            finally:
                await app.close()


if __name__ == "__main__":
    asyncio.run(main())
