"""Times detection for a large import and for single turns, including all write hooks.

python -m tests.benchmarks.noticing_speed [--messages 50000] [--memories 20000] [--transcript FILE.jsonl]
"""

import argparse
import asyncio
import json
import random
import tempfile
import time
from datetime import timedelta
from pathlib import Path
from statistics import quantiles

from sqlalchemy import func, insert
from sqlmodel import select

from companion.core.paths import AppPaths
from companion.core.types.memories import Evidence, MemoryKind, MemoryOrigin, NewMemory
from companion.core.types.messages import Role
from companion.core.types.personas import PersonaProfile
from companion.memory.dates import find_period
from companion.memory.policy import MemoryPolicy
from companion.memory.writing.writer import store_memories
from companion.runtime.app import Companion
from companion.store import message_tree
from companion.store.tables.memories import MemoryRow
from companion.store.tables.messages import MessageRow
from tests.benchmarks.noticing_accuracy import TRAINING_DATA_PATH, load_labelled_messages
from tests.support.embedder import load_real_embedder
from tests.support.services import get_db, get_services

TURN_COUNT = 300


def generate_messages(count, rng):
    """Yield `count` two-sentence messages. The first sentence splices two samples, so that duplicates are rare."""
    pool = [message.split() for _, message in load_labelled_messages(TRAINING_DATA_PATH)]
    small_talk = [message for label, message in load_labelled_messages(TRAINING_DATA_PATH) if not label]
    for _ in range(count):
        head, tail = rng.choice(pool), rng.choice(pool)
        yield " ".join([*head[: len(head) // 2 + 1], *tail[len(tail) // 2 :]]) + "\n" + rng.choice(small_talk)


def add_history(tx, persona_id, texts):
    first_message = message_tree.append_message(tx, persona_id, Role.USER, "hello")
    defaults = {"persona_id": persona_id, "session_id": first_message.session_id, "role": Role.USER}
    times = (tx.now - timedelta(hours=hours) for hours in range(len(texts), 0, -1))
    rows = [defaults | {"text": text, "time": timestamp} for text, timestamp in zip(texts, times, strict=True)]
    tx.connection().execute(insert(MessageRow), rows)
    return first_message.id


def count_memories(db):
    return db.exec(select(func.count()).select_from(MemoryRow)).one()


def pad_memories(tx, persona_id, message_id, total):
    defaults = {"persona_id": persona_id, "kind": MemoryKind.FACT, "origin": MemoryOrigin.DETECTED, "said_at": tx.now}
    evidence = (Evidence(message_id=message_id),)
    rows = [NewMemory(text=f"I own stamp {n}", evidence=evidence, **defaults) for n in range(count_memories(tx), total)]
    store_memories(tx, rows, MemoryPolicy(hot_tokens=800, ask_first=False))


async def time_awaitable(awaitable):
    wall, cpu = time.perf_counter(), time.process_time()
    await awaitable
    return time.perf_counter() - wall, time.process_time() - cpu


async def measure_detection(app, texts, memory_count, rng):
    db, detector = get_db(app), get_services(app).detector
    persona_id = (await app.personas.create_persona(PersonaProfile(name="Robin"))).id
    first_message_id = await db.write(add_history, persona_id, texts)
    wall, cpu = await time_awaitable(detector.process_backlog())
    print(f"import: {len(texts)} messages, {await db.read(count_memories)} memories, {wall:.1f} s ({cpu:.1f} s of CPU)")

    await db.write(pad_memories, persona_id, first_message_id, memory_count)
    get_services(app).embedder.embed_texts(["loaded"])
    turns = []
    for _, text in rng.sample(load_labelled_messages(TRAINING_DATA_PATH), TURN_COUNT):
        message = await db.write(message_tree.append_message, persona_id, Role.USER, text)
        turns.append(await time_awaitable(detector.process_messages([message.id])))
    print(f"turn, with {await db.read(count_memories)} memories:")
    for name, seconds in zip(("wall", "CPU"), zip(*turns, strict=True), strict=True):
        cut_points = quantiles(seconds, n=20)
        print(f"  {name}: median {cut_points[9] * 1000:.1f} ms, p95 {cut_points[18] * 1000:.1f} ms")

    start_time = time.process_time()
    for text in texts[:5000]:
        find_period(text, app.clock.now(), app.clock.get_timezone())
    print(f"looking for a date: {(time.process_time() - start_time) / len(texts[:5000]) * 1000:.3f} ms a message")


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=50_000)
    parser.add_argument("--memories", type=int, default=20_000)
    parser.add_argument("--transcript", type=Path, help="a plain transcript whose texts to use")
    arguments, rng = parser.parse_args(), random.Random(0)
    if arguments.transcript:
        texts = [json.loads(line)["text"] for line in arguments.transcript.read_bytes().splitlines()]
    else:
        texts = list(generate_messages(arguments.messages, rng))
    load_real_embedder()
    with tempfile.TemporaryDirectory() as directory:
        app = await Companion.open(AppPaths.from_directory(Path(directory)))
        try:
            await measure_detection(app, texts[: arguments.messages], arguments.memories, rng)
        finally:
            await app.close()


if __name__ == "__main__":
    asyncio.run(main())
