"""Times erasure and a persona's purge on the five-year dataset with ten backups: python -m tests.benchmarks.erasure

An optional argument names a data directory to copy, in place of the cached dataset. The copies need about 4 GB.
"""

import asyncio
import shutil
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from companion.core.paths import AppPaths
from companion.core.types.personas import PersonaProfile
from companion.memory.erasure.fragments import cut_fragments, find_fragments
from companion.memory.erasure.phrases import PhraseMatcher
from companion.persona.removal import UNDO_WINDOW
from companion.runtime.app import Companion
from tests.benchmarks.features import multiply_backups
from tests.benchmarks.large_dataset import copy_large_dataset, generate_names
from tests.benchmarks.timing import measure_time, run_on_qt_loop
from tests.support.clock import ManualClock
from tests.support.embedder import load_real_embedder

BACKUP_COUNT = 10


async def time_call(label, awaitable):
    async with measure_time() as timing:
        result = await awaitable
    pause_ms = timing.longest_pause * 1000
    print(f"{label}: {timing.seconds:.2f} s, {timing.cpu_seconds:.2f} s of CPU, {pause_ms:.0f} ms pause", flush=True)
    return result


def benchmark_documents():
    for line_count in (2_000, 20_000):
        text = "\n".join(f"Line {n} is about {'tea' if n % 10 else 'Zorblax'} and toast." for n in range(line_count))
        start = time.process_time()
        cut_fragments(text, find_fragments(text, PhraseMatcher.from_phrases(["Zorblax"]).find_matches(text).exact))
        print(f"Cut a tenth of {line_count:,} lines: {time.process_time() - start:.3f} s of CPU")


async def benchmark_home(paths):
    clock, phrase = ManualClock(datetime.now(UTC)), generate_names(1, 1)[0]
    app = await Companion.open(paths, clock)
    try:
        persona = await app.personas.resolve_persona(None)
        small_persona = await app.personas.create_persona(PersonaProfile(name="Kit"))
        await app.backups.create_backup()
        await asyncio.to_thread(multiply_backups, paths, BACKUP_COUNT)
        await app.search.recall_hits(persona.id, phrase)
        preview = await time_call("Preview", app.memories.preview_erasure(phrase=phrase))
        print(f"{len(preview.selected)} selected, {len(preview.offered)} offered")
        await time_call("Erase from the store and recall", app.memories.start_erasure(phrase=phrase))
        assert not any(f" {phrase} " in hit.text for hit in await app.search.recall_hits(persona.id, phrase))
        await time_call(f"Finish {len(await app.backups.list_backups())} backups", app.memories.finish_erasures())
        for label, persona_id in (("an empty", small_persona.id), ("the five-year", persona.id)):
            await app.personas.delete_persona(persona_id)
            clock.time += UNDO_WINDOW
            await time_call(f"Purge {label} persona, with the backups", app.personas.loops[0].run_once())
    finally:
        await app.close()


def main(source_directory=None):
    benchmark_documents()
    load_real_embedder()
    with tempfile.TemporaryDirectory() as name:
        if source_directory:
            shutil.copytree(source_directory, name, dirs_exist_ok=True)
        paths = AppPaths.from_directory(Path(name)) if source_directory else copy_large_dataset(Path(name))
        run_on_qt_loop(benchmark_home(paths))


if __name__ == "__main__":
    main(*sys.argv[1:])
