"""Creates the database that later versions must open. Run it for each release: python -m tests.safety.make_fixture"""

import asyncio
import tempfile
from contextlib import chdir
from importlib.metadata import version
from pathlib import Path

from companion.core.paths import AppPaths
from companion.core.types.personas import LoreEntry
from companion.runtime.app import Companion
from companion.store.snapshots import copy_database
from tests.support.clock import ManualClock
from tests.support.embedder import load_real_embedder
from tests.support.scripted_model import ScriptedModel
from tests.support.transcripts import write_transcript

FIXTURE_PATH = Path(__file__).parent / "fixtures" / f"{version('companion-desktop')}.db"
USER_MESSAGES = [
    "I live in Leeds, and I'm allergic to penicillin.",
    "My sister Maya has a job interview on Friday at 9.",
    "Remind me tomorrow at 8 to water the ferns.",
    "I moved to Lisbon last week. 引っ越しました 🎉",
]


async def populate_database(app, clock):
    app.settings.update_section("user", name="Sam")
    persona_id = (await app.personas.resolve_persona(None)).id
    await app.personas.edit_persona(persona_id, identity="A kind friend.")
    await app.personas.save_lore(
        persona_id, LoreEntry(content="The lighthouse is painted green.", keys=("lighthouse",))
    )
    await app.voice.update_choice(persona_id, speed=1.2)
    write_transcript(Path("old chat.jsonl"), ["I adopted a greyhound called Pixel.", "How lovely!"])
    Path("notes.md").write_text("# Sourdough\n\nFeed the starter every morning.\n")
    await app.imports.import_files([Path("old chat.jsonl"), Path("notes.md")], persona_id, me="Sam", as_persona="Kit")
    chat = app.chat.open(persona_id)
    for text in USER_MESSAGES:
        await chat.send_message(text)
        await chat.wait_until_idle()
        clock.advance(hours=9)
        await app.run_pending_work()
    await chat.regenerate_reply((await chat.list_messages())[-1].id)
    await chat.wait_until_idle()
    await chat.save_draft("Not yet sent")
    await app.memories.edit_memory(
        (await app.memories.create_memory(persona_id, "I keep wasps")).id, text="I keep bees"
    )
    await app.memories.trash_memories([(await app.memories.create_memory(persona_id, "I like liquorice")).id])
    await app.search.drain_index_queue()


async def main():
    load_real_embedder()
    clock, model = ManualClock(), ScriptedModel()
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        paths = AppPaths.from_directory(Path(directory, "home"))
        app = await Companion.open(paths, clock, lambda _: model)
        try:
            await populate_database(app, clock)
        finally:
            await app.close()
        FIXTURE_PATH.parent.mkdir(exist_ok=True)
        copy_database(paths.database, FIXTURE_PATH)


if __name__ == "__main__":
    asyncio.run(main())
