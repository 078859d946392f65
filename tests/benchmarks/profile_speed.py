"""Measures the CPU time of the profile's queries over 20,000 memories that repeat the training examples.

python -m tests.benchmarks.profile_speed
"""

import asyncio
import statistics
import tempfile
import time
from datetime import UTC, timedelta
from pathlib import Path

from sqlalchemy import insert

from companion.core.clock import SystemClock
from companion.core.events import EventBus
from companion.core.types.memories import MemoryKind, MemoryOrigin, ProfileSection
from companion.memory.index import queue
from companion.memory.index.vectors import pack_embedding
from companion.memory.profile import compact, sections, timeline
from companion.memory.profile.assignment import classify_memories
from companion.memory.profile.ranking_cache import SectionRankings
from companion.store.database import Database
from companion.store.tables.memories import MemoryRow
from companion.store.tables.personas import PersonaRow
from companion.store.tables.segments import SegmentRow
from tests.benchmarks.profile_fit import load_examples
from tests.support.embedder import load_real_embedder

MEMORY_COUNT = 20_000
RANKINGS = SectionRankings()
QUERIES = {
    "compact form": lambda db: compact.load_session_profile(db, 1, compact.MAX_PROFILE_TOKENS, (), None, ()),
    "compact form, cached": lambda db: compact.load_session_profile(
        db, 1, compact.MAX_PROFILE_TOKENS, (), None, (), RANKINGS
    ),
    "nine sections": lambda db: [sections.load_section(db, 1, section, 5) for section in ProfileSection],
    "timeline": lambda db: timeline.list_timeline(db, 1, 0, 31),
    "on this day": lambda db: timeline.list_anniversaries(db, 1, UTC),
}


def fill_store(tx):
    texts, embedder = [text for text, _, _ in load_examples()][::3], load_real_embedder()
    vectors = [pack_embedding(embedding) for embedding in embedder.embed_with_words(texts)]
    persona_id, ids = tx.insert(PersonaRow(name="Robin", created_at=tx.now)).id, range(1, MEMORY_COUNT + 1)
    memories = [
        {"persona_id": persona_id, "text": texts[index % len(texts)], "fingerprint": str(index), "tokens": 10}
        | {"kind": MemoryKind.FACT if index % 3 else MemoryKind.EVENT, "origin": MemoryOrigin.EXTRACTED}
        | dict.fromkeys(("said_at", "changed_at", "moved_at"), tx.now - timedelta(hours=2 * index))
        for index in ids
    ]
    tx.exec(insert(MemoryRow), params=memories)
    defaults = {"scope": persona_id, "shelf": 0, "length": 0, "traits": 0, "text": ""}
    tx.exec(insert(SegmentRow), params=[defaults | {"memory_id": index} for index in ids])
    queue.reset_index(tx, embedder.name)
    queue.store_vectors(tx, [(index, *vectors[index % len(texts)]) for index in ids])


async def measure_cpu_ms(operation):
    start = time.process_time()
    await operation
    return 1000 * (time.process_time() - start)


async def run_benchmark(directory):
    db = await Database.open(directory / "companion.db", SystemClock(), EventBus())
    await db.write(fill_store)
    print(f"classify all: {await measure_cpu_ms(classify_memories(db)):.0f} ms")
    for name, query in QUERIES.items():
        print(f"{name}: {statistics.median([await measure_cpu_ms(db.read(query)) for _ in range(7)]):.0f} ms")
    await db.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temp_directory:
        asyncio.run(run_benchmark(Path(temp_directory)))
