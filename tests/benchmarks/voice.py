"""Latency of speech start, speech stop and transcription, and the longest event loop stall meanwhile.

Uses the real window, Piper and Whisper on a private PulseAudio server. Replies are scripted at a small model's
speed.
"""

import asyncio
import os
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from PySide6.QtWidgets import QApplication

from companion.core.paths import AppPaths
from companion.core.sentences import split_sentences
from companion.core.types.turns import ReplyUpdated
from companion.core.types.voice import INPUT_SAMPLE_RATE, SAMPLE_BYTES, AudioClip, SpeakMode
from companion.runtime.app import Companion
from tests.benchmarks.timing import run_on_qt_loop
from tests.support.embedder import load_real_embedder
from tests.support.polling import wait_until
from tests.support.scripted_model import ScriptedModel
from tests.ui.driver import click_button, get_ui_text, type_text
from tests.voice.speech import DEFAULT_SETTINGS, download_default_models, synthesize_clip
from tests.voice.virtual_audio import VirtualAudio
from ui.chat.pane import ChatPane
from ui.shell.shell import WindowController
from ui.shell.window import MainWindow

WORDS_PER_SECOND = 20
FIRST_SENTENCES = (
    "That sounds lovely.",
    "I am so glad that you told me.",
    "That is wonderful news, and I hope you both enjoy it.",
    "It has been a long time since you saw her.",
    "Oh, what a nice way to end the week.",
)
REPLY_REMAINDER = (
    " You could cook something that she liked as a child. A walk by the river would be good if it stays dry."
    " Leave some time to just sit and talk. Tell me afterwards how it all went."
)
UTTERANCE = "My sister is coming to visit on Friday and I want to cook."


class WordRateModel(ScriptedModel):
    async def stream_reply(self, request):
        async for chunk in super().stream_reply(request):
            await asyncio.sleep(1 / WORDS_PER_SECOND)
            yield chunk


async def record_stalls(stalls):
    while True:
        start_time = time.monotonic()
        await asyncio.sleep(0.005)
        stalls.append(time.monotonic() - start_time - 0.005)


async def time_reply(app, pane, chat, model, audio, first_sentence):
    """Return the latency from the first sentence to audio, the speedup from streaming, and the stop latency."""
    updates = []
    unsubscribe = app.events.subscribe(ReplyUpdated, lambda event: updates.append((time.monotonic(), event.text)))
    model.replies.append(first_sentence + REPLY_REMAINDER)
    audio.clear_recording()
    await chat.send_message("My sister is coming.")
    await chat.wait_until_idle()
    await wait_until(lambda: audio.first_sound_time and time.monotonic() - audio.last_sound_time < 0.015)
    key_time = time.monotonic()
    type_text(pane.composer.field, "a")
    await asyncio.sleep(1)
    unsubscribe()
    sentence_end_time = next(timestamp for timestamp, text in updates if text.startswith(first_sentence))
    start_time = time.monotonic()
    for sentence in split_sentences(first_sentence + REPLY_REMAINDER):
        await app.voice.synthesize_sentence(DEFAULT_SETTINGS, sentence)
    unstreamed_seconds = updates[-1][0] - updates[0][0] + time.monotonic() - start_time
    streamed_seconds = audio.first_sound_time - updates[0][0]
    return (
        audio.first_sound_time - sentence_end_time,
        unstreamed_seconds / streamed_seconds,
        max(0, audio.last_sound_time - key_time),
    )


async def time_transcription(pane, audio, clip):
    pane.composer.set_text("")
    await click_button(pane, "Talk")
    await wait_until(lambda: "The microphone is on" in get_ui_text(pane))
    await audio.feed_microphone(clip)
    start_time = time.monotonic()
    await click_button(pane, "Done")
    await wait_until(pane.composer.field.toPlainText)
    return time.monotonic() - start_time


async def run_benchmark(paths, audio):
    model = WordRateModel()
    app = await Companion.open(paths, make_model=lambda _: model)
    await download_default_models(app.voice)
    clip = AudioClip(synthesize_clip(UTTERANCE).samples.ljust(4 * INPUT_SAMPLE_RATE * SAMPLE_BYTES, b"\0"))
    persona = await app.personas.resolve_persona(None)
    await app.voice.update_choice(persona.id, language="en")
    window = MainWindow(paths)
    window.show()
    shell = WindowController(app, window)
    await shell.open()
    pane, chat, stalls = window.findChild(ChatPane), app.chat.open(persona.id), []
    try:
        # The first turn loads the embedder and the index, so it is excluded from the measurement.
        await chat.send_message("Hello.")
        await chat.wait_until_idle()
        await app.voice.update_choice(persona.id, when=SpeakMode.ALWAYS)
        stall_task = asyncio.ensure_future(record_stalls(stalls))
        cold_result, *replies = [
            await time_reply(app, pane, chat, model, audio, sentence)
            for sentence in (FIRST_SENTENCES[0], *FIRST_SENTENCES)
        ]
        transcription_seconds = [await time_transcription(pane, audio, clip) for _ in range(3)]
        stall_task.cancel()
    finally:
        await shell.close()
        await app.close()
    start_latencies, speedups, stop_latencies = zip(*replies, strict=True)
    print_report("First sound after the first sentence, s (target 0.3)", start_latencies)
    print_report("The same with the voice not yet loaded, s", cold_result[:1])
    print_report("Times sooner than speaking the whole reply (target 3)", speedups)
    print_report(f"Words of a {clip.duration_seconds:.1f} s utterance, s (target 1)", transcription_seconds)
    print_report("Silence after a key, s (target 0.1)", stop_latencies)
    print(f"Longest pause of the window, s: {max(stalls):.3f}")


def print_report(name, values):
    print(f"{name}: median {statistics.median(values):.3f}, from {min(values):.3f} to {max(values):.3f}")


def main():
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    load_real_embedder()
    with tempfile.TemporaryDirectory() as directory, closing(VirtualAudio()) as audio:
        QApplication()
        run_on_qt_loop(run_benchmark(AppPaths.from_directory(Path(directory)), audio))


if __name__ == "__main__":
    main()
