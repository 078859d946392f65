"""Benchmarks importing a 200 MB CHARX, selecting lore from a large book, and deleting a 100,000-message persona."""

import asyncio
import os
import random
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path

from sqlalchemy import insert

from companion.core.paths import AppPaths
from companion.core.types.messages import Role, SessionState
from companion.persona.lore import select_lore
from companion.runtime.app import Companion
from companion.store.tables.messages import MessageRow, SessionRow
from tests.importing.cards.samples import build_card, build_charx
from tests.support.clock import ManualClock
from tests.support.services import get_db

MESSAGE_COUNT = 100_000
SESSION_SIZE = 200
ENTRY_COUNT = 2000
WORDS = [f"word{number}" for number in range(5000)]


@asynccontextmanager
async def report_timing(label):
    pauses = [0.0]

    async def sample_pauses():
        while True:
            before = time.perf_counter()
            await asyncio.sleep(0.002)
            pauses.append(time.perf_counter() - before)

    sampler = asyncio.create_task(sample_pauses())
    start, cpu = time.perf_counter(), time.process_time()
    yield
    sampler.cancel()
    print(
        f"{label}: {(time.perf_counter() - start) * 1000:,.0f} ms ({(time.process_time() - cpu) * 1000:,.0f} ms CPU), "
        f"longest pause of the loop {max(pauses) * 1000:.0f} ms",
        flush=True,
    )


def generate_sentence(length):
    return " ".join(random.choices(WORDS, k=length))


def add_messages(tx, persona_id):
    for start in range(1, MESSAGE_COUNT, SESSION_SIZE):
        session = tx.insert(
            SessionRow(persona_id=persona_id, state=SessionState.DONE, started_at=tx.now, last_at=tx.now)
        )
        common = {
            "persona_id": persona_id,
            "session_id": session.id,
            "role": Role.USER,
            "time": tx.now,
            "noticed": True,
        }
        rows = [
            common | {"id": n, "position": n, "parent_id": n - 1 or None, "text": generate_sentence(12)}
            for n in range(start, start + SESSION_SIZE)
        ]
        tx.connection().execute(insert(MessageRow), rows)


async def main(directory):
    random.seed(1)
    entries = [{"keys": random.sample(WORDS, 4), "content": generate_sentence(60)} for _ in range(ENTRY_COUNT)]
    assets = {f"assets/{number}.png": os.urandom(200_000) for number in range(1000)}
    (directory / "big.charx").write_bytes(
        build_charx(build_card(3, first_mes="", character_book={"entries": entries}), assets)
    )
    app = await Companion.open(AppPaths.from_directory(directory / "home"), ManualClock())
    db = get_db(app)
    async with report_timing(f"Import a 200 MB CHARX with {ENTRY_COUNT:,} lore entries"):
        persona_id = (await app.personas.import_card(directory / "big.charx", None)).persona_id
    for _ in range(3):
        async with report_timing("Choose a turn's lore"):
            await db.read(select_lore, persona_id, [generate_sentence(20), generate_sentence(20)], 1000)
    await db.write(add_messages, persona_id)
    async with report_timing(f"Delete a persona with {MESSAGE_COUNT:,} messages"):
        await app.personas.delete_persona(persona_id)
    async with report_timing("Undo that"):
        await app.undo()
    await app.personas.delete_persona(persona_id)
    app.clock.advance(minutes=10)
    async with report_timing("Purge it in the background"):
        await app.personas.loops[0].run_once()
    await app.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temp_directory:
        asyncio.run(main(Path(temp_directory)))
