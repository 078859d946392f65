"""The process that `kills` terminates. It repeats one workload and prints each acknowledged write."""

import asyncio
import itertools
import re
import sys
from pathlib import Path

from companion.core.logs import start_logging
from companion.core.paths import AppPaths
from companion.importing.role_mapping import build_answers
from companion.runtime.app import Companion
from tests.support.consolidation import make_extracted_item, script_responses
from tests.support.filler import generate_filler
from tests.support.scripted_model import ScriptedModel
from tests.support.services import get_services
from tests.support.transcripts import write_transcript

IMPORT_MESSAGE_COUNT = 300
"""Large enough for the index to use Chroma."""


def print_marker(*fields):
    print(*fields, flush=True)


async def send_message(app, persona_id, text):
    chat = app.chat.open(persona_id)
    await chat.send_message(text)
    print_marker("said", text)
    await chat.wait_until_idle()


async def run_chat(app, persona_id, name):
    print_marker("begun")
    await send_message(app, persona_id, f"My neighbour lent me book {name}.")


async def run_import(app, persona_id, name):
    texts = [f"{name}-{index} {text}" for index, text in enumerate(generate_filler(IMPORT_MESSAGE_COUNT))]
    path = write_transcript(app.paths.data.parent / f"{name}.jsonl", texts)
    print_marker("begun")
    preview = await app.imports.preview_import([path], None, lambda _: None)
    await app.imports.start_import(
        [path], persona_id, preview, build_answers(preview, "Sam", "Kit", None), lambda _: None
    )
    print_marker("imported", name)


async def run_consolidation(app, persona_id, name):
    for text in (f"I own a boat called {name}.", *generate_filler(3)):
        await send_message(app, persona_id, f"{text} ({name})")
    print_marker("begun")
    await app.consolidation.consolidate_now(persona_id)


async def run_erasure(app, persona_id, name):
    await app.chat.open(persona_id).send_message(f"The password is secret{name}x.")
    await app.backups.create_backup()
    print_marker("begun")
    await app.memories.erase_content(phrase=f"secret{name}x")
    print_marker("erased", f"secret{name}x")


async def run_indexing(app, persona_id, name):
    await app.search.drain_index_queue()
    await get_services(app).index.rebuild_vector_index()
    print_marker("begun")
    await app.search.drain_index_queue()


async def run_backup(app, persona_id, name):
    await send_message(app, persona_id, f"Keep this safe: {name}.")
    print_marker("begun")
    await app.backups.create_backup()


WORKLOADS = {
    workload.__name__: workload
    for workload in (run_import, run_chat, run_consolidation, run_erasure, run_indexing, run_backup)
}


async def open_app(paths):
    def extract_memories(input_text):
        return {
            "memories": [make_extracted_item(quote) for quote in re.findall(r"I own a boat called \w+\.", input_text)]
        }

    model = ScriptedModel()
    model.default_reply = " ".join(generate_filler(2))
    script_responses(model, Extraction=extract_memories)
    return await Companion.open(paths, None, lambda _: model)


async def main(directory, workload, run_index):
    paths = AppPaths.from_directory(Path(directory))
    start_logging(paths)
    app = await open_app(paths)
    persona_id = (await app.personas.resolve_persona(None)).id
    print_marker("started")
    sys.stdin.readline()
    app.start()
    for record in await app.imports.list_imports():
        if not record.finished:
            await app.imports.resume_import(record.id, lambda _: None)
    for step in itertools.count():
        await WORKLOADS[workload](app, persona_id, f"n{run_index}n{step}")
        print_marker("done")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
