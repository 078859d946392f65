"""Builds and caches a data directory with years of chat, embedded and indexed by the app itself."""

import asyncio
import hashlib
import random
import shutil
import sys
from datetime import UTC, datetime, timedelta
from importlib.resources import files

from platformdirs import user_cache_path
from sqlalchemy import insert

from companion.core.paths import AppPaths
from companion.core.text import estimate_tokens
from companion.core.types.memories import MemoryKind, MemoryOrigin, Tier
from companion.core.types.messages import Role, SessionState
from companion.core.types.personas import PersonaProfile
from companion.runtime.app import Companion
from companion.store.tables.memories import EvidenceRow, MemoryRow
from companion.store.tables.messages import MessageRow, SessionRow
from tests.support.filler import generate_filler
from tests.support.services import get_db

SESSION_SIZE = 50
BATCH_SIZE = 2000
SYLLABLES = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]


def generate_names(count, seed):
    """Return `count` synthetic names with a Zipf distribution, like the words of a real history."""
    rng = random.Random(seed)
    vocabulary = ["".join(random.Random(rank).choices(SYLLABLES, k=3)).title() for rank in range(8000)]
    return rng.choices(vocabulary, [1 / (rank + 20) for rank in range(len(vocabulary))], k=count)


def copy_large_dataset(directory, message_count=100_000, memory_count=20_000):
    """Copy the cached dataset to `directory` and return its paths. Its only persona is the current one."""
    migrations = sorted((files("companion.store.migrations") / "versions").glob("*.py"))
    schema = hashlib.sha256(b"".join(path.read_bytes() for path in migrations)).hexdigest()[:8]
    cache_path = user_cache_path("companion-benchmarks") / f"{message_count}-{memory_count}-{schema}"
    if not cache_path.exists():
        print(f"Building {cache_path}", file=sys.stderr)
        temp_path = cache_path.with_suffix(".part")
        shutil.rmtree(temp_path, ignore_errors=True)
        asyncio.run(_build_dataset(AppPaths.from_directory(temp_path), message_count, memory_count))
        temp_path.rename(cache_path)
    shutil.copytree(cache_path, directory, dirs_exist_ok=True)
    return AppPaths.from_directory(directory)


async def _build_dataset(paths, message_count, memory_count):
    paths.create_directories()
    app = await Companion.open(paths)
    try:
        app.settings.update_section("user", name="Sam")
        persona = await app.personas.create_persona(PersonaProfile(name="Robin", identity="A kind friend."))
        await app.personas.switch_persona(persona.id)
        await app.search.ensure_embedder()
        triples = zip(
            generate_filler(message_count),
            generate_names(message_count, 1),
            generate_names(message_count, 2),
            strict=True,
        )
        texts = [f"{text} Ask {person} about {topic}." for text, person, topic in triples]
        times = _generate_times(message_count)
        for start in range(0, message_count, BATCH_SIZE):
            ids = range(start + 1, min(start + BATCH_SIZE, message_count) + 1)
            await get_db(app).write(_add_messages, persona.id, ids, texts, times)
        sources = [1 + 2 * (number * message_count // memory_count // 2) for number in range(memory_count)]
        for start in range(0, memory_count, BATCH_SIZE):
            await get_db(app).write(_add_memories, persona.id, start, sources[start : start + BATCH_SIZE], texts, times)
        await app.search.drain_index_queue()
        await app.tiers.run_maintenance()
    finally:
        await app.close()


def _generate_times(count):
    """Return `count` message times, one session per day, ending yesterday."""
    first = datetime.now(UTC) - timedelta(days=count // SESSION_SIZE + 1)
    return [first + timedelta(days=index // SESSION_SIZE, minutes=index % SESSION_SIZE) for index in range(count)]


def _add_messages(tx, persona_id, ids, texts, times):
    sessions = [
        {
            "persona_id": persona_id,
            "state": SessionState.DONE,
            "started_at": times[message_id - 1],
            "last_at": times[message_id - 1],
        }
        for message_id in ids[::SESSION_SIZE]
    ]
    tx.exec(insert(SessionRow), params=sessions)
    rows = [
        {
            "id": message_id,
            "persona_id": persona_id,
            "session_id": (message_id - 1) // SESSION_SIZE + 1,
            "position": message_id,
            "parent_id": message_id - 1 or None,
            "role": Role.USER if message_id % 2 else Role.PERSONA,
            "text": texts[message_id - 1],
            "time": times[message_id - 1],
            "noticed": True,
        }
        for message_id in ids
    ]
    tx.exec(insert(MessageRow), params=rows)


def _add_memories(tx, persona_id, id_offset, sources, texts, times):
    memories, evidence = [], []
    for memory_id, source in enumerate(sources, id_offset + 1):
        quote, time = texts[source - 1].rpartition("Ask ")[2], times[source - 1]
        text = f"Sam wants to ask {quote}"
        memories.append(
            {
                "id": memory_id,
                "persona_id": persona_id,
                "kind": MemoryKind.FACT if memory_id % 3 else MemoryKind.EVENT,
                "origin": MemoryOrigin.EXTRACTED,
                "text": text,
                "tokens": estimate_tokens(text),
                "tier": Tier.WARM if tx.now - time < timedelta(days=30) else Tier.COLD,
            }
            | dict.fromkeys(("said_at", "changed_at", "moved_at"), time)
        )
        evidence.append({"memory_id": memory_id, "message_id": source, "quote": quote})
    tx.exec(insert(MemoryRow), params=memories)
    tx.exec(insert(EvidenceRow), params=evidence)
