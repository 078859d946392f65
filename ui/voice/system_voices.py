"""Speech synthesis with the operating system's voices, through QtTextToSpeech."""

import asyncio
import math
from collections.abc import AsyncIterable, Callable
from functools import cache
from typing import TYPE_CHECKING

from PySide6.QtCore import Q_ARG, QMetaObject, Qt

from companion.core.i18n import tr
from companion.core.types.voice import VoiceSettings
from ui.theme.theme import get_application
from ui.voice import devices
from ui.voice.devices import AudioError

if TYPE_CHECKING:
    from PySide6.QtTextToSpeech import QTextToSpeech, QVoice

ENGINE_NAME = ""
"""Empty selects the platform's default engine."""
SPEECH_DISPATCHER = "speechd"
POLL_INTERVAL_SECONDS = 0.02
MAX_STATE_POLLS = 100
EngineAndVoices = tuple["QTextToSpeech", dict[str, "QVoice"]]


async def list_voice_names() -> list[str]:
    return [name for name in (await _get_engine())[1] if name]


async def speak_sentences(
    settings: VoiceSettings, sentences: AsyncIterable[str], on_start: Callable[[], object]
) -> None:
    engine, voices = await _get_engine()
    if settings.system_voice not in voices:
        raise AudioError(tr("The chosen system voice is gone."), tr("Choose another in Settings, under Voice."))
    if engine.voice() != voices[settings.system_voice]:
        engine.setVoice(voices[settings.system_voice])
    engine.setRate(math.log2(settings.speed))
    try:
        async for sentence in sentences:
            on_start()
            # Some engines interpret angle brackets as SSML.
            engine.say(sentence.replace("<", " ").replace(">", " "))
            await _wait_for_state_change(engine, engine.State.Ready)
            while engine.state() not in (engine.State.Ready, engine.State.Error):
                await _wait_for_state_change(engine, engine.state())
            _check_engine_state(engine)
    finally:
        engine.stop(engine.BoundaryHint.Immediate)


async def _get_engine() -> EngineAndVoices:
    """Return the engine and its voices by name. The default voice has the empty name."""
    task = _get_start_task(ENGINE_NAME)
    try:
        return await asyncio.shield(task)
    except AudioError:
        _get_start_task.cache_clear()
        raise


@cache
def _get_start_task(name: str) -> asyncio.Task[EngineAndVoices]:
    return asyncio.ensure_future(_start_engine(name))


async def _start_engine(name: str) -> EngineAndVoices:
    await devices.load_qt_module("QtTextToSpeech")
    from PySide6.QtTextToSpeech import QTextToSpeech

    engine = QTextToSpeech("none", get_application())
    if not name and SPEECH_DISPATCHER in engine.availableEngines():
        # Listing thousands of voices takes seconds. Unlike a direct call, `invokeMethod` releases the GIL.
        connection, argument = Qt.ConnectionType.DirectConnection, Q_ARG(str, SPEECH_DISPATCHER)
        await asyncio.to_thread(QMetaObject.invokeMethod, engine, "setEngine", connection, argument)
    else:
        engine.setEngine(name)
    _check_engine_state(engine)
    return engine, {"": engine.voice()} | {voice.name(): voice for voice in engine.availableVoices()}


async def _wait_for_state_change(engine: "QTextToSpeech", state: "QTextToSpeech.State") -> None:
    for _ in range(MAX_STATE_POLLS):
        if engine.state() != state:
            return
        await asyncio.sleep(POLL_INTERVAL_SECONDS)


def _check_engine_state(engine: "QTextToSpeech") -> None:
    if engine.state() == engine.State.Error:
        raise AudioError(tr("The system's voices can't be used here."), tr("Choose Piper in Settings, under Voice."))
