"""Exercises every feature with the real models and window. `test_leaks` traces its system calls."""

import asyncio
import os
import sys

import numpy as np
from PySide6.QtWidgets import QApplication

from companion.core.logs import start_logging
from companion.core.paths import AppPaths
from companion.core.types.backups import CheckStatus
from companion.core.types.messages import DeliveryStatus
from companion.core.types.voice import INPUT_SAMPLE_RATE, AudioClip
from companion.runtime.app import Companion
from tests.support.filler import generate_filler
from tests.support.transcripts import write_transcript
from ui.backups.audio_check import check_audio_devices
from ui.shell.event_loop import QtEventLoop
from ui.shell.shell import PANE_CLASSES, WindowController
from ui.shell.window import MainWindow

PRIVATE_WORD = "Zanzibar"
API_KEY = "sk-never-to-be-logged"
RECOGNISER = "tiny"


def ignore_progress(_):
    pass


async def run_scenario(app, context, persona_id):
    await app.models.ensure_model(ignore_progress, ignore_progress)
    chat = app.chat.open(persona_id)
    await chat.send_message(f"I grew up in {PRIVATE_WORD}.")
    await chat.wait_until_idle()
    assert (await chat.list_messages())[-1].delivery is DeliveryStatus.COMPLETE

    directory = app.paths.data.parent
    (directory / "notes.md").write_text(f"![A map](https://example.invalid/map.png) of {PRIVATE_WORD}")
    paths = [write_transcript(directory / "old.jsonl", generate_filler(300)), directory / "notes.md"]
    assert not (await app.imports.import_files(paths, persona_id, me="Sam", as_persona="Kit")).problems
    assert any(app.paths.index.glob("*/*.sqlite3"))
    assert await app.search.recall_hits(persona_id, "Where did I grow up?")

    await app.voice.update_choice(persona_id, recogniser=RECOGNISER, language="en")
    choice = await app.voice.get_choice(persona_id)
    clip = await app.voice.synthesize_sentence(choice, "Good morning to you.")
    assert "morning" in (await app.voice.transcribe_clip(choice, resample_for_recognition(clip))).lower()

    await app.consolidation.consolidate_now(persona_id)
    await app.tiers.run_maintenance()
    await app.imports.export_data(directory / "everything.zip", persona_id)
    assert CheckStatus.PROBLEM not in [
        result.status for result in await app.backups.run_health_check(ignore_progress, check_audio_devices)
    ]
    for name in PANE_CLASSES:
        context.show_pane(name)
        await asyncio.sleep(0.1)

    async def raise_key_error():
        raise KeyError(f"{PRIVATE_WORD} {os.environ['OPENAI_API_KEY']}")

    await context.run(raise_key_error())


def resample_for_recognition(clip):
    samples = np.frombuffer(clip.samples, np.int16)
    positions = np.arange(0, len(samples), clip.sample_rate / INPUT_SAMPLE_RATE)
    return AudioClip(np.interp(positions, np.arange(len(samples)), samples).astype(np.int16).tobytes())


async def main():
    paths = AppPaths.from_environment()
    start_logging(paths)
    app = await Companion.open(paths)
    persona_id = (await app.personas.resolve_persona(None)).id
    window = MainWindow(paths)
    window.show()
    shell = WindowController(app, window)
    try:
        await shell.open()
        app.start()
        await run_scenario(app, shell.context, persona_id)
    finally:
        await shell.close()
        await app.close()


if __name__ == "__main__":
    application = QApplication(sys.argv)
    with asyncio.Runner(loop_factory=lambda: QtEventLoop(application)) as runner:
        runner.run(main())
