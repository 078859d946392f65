import asyncio
import sys
import time

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QMainWindow

from companion.core.ports import StreamRestart
from companion.core.types.proactive import ProactiveMessageSent
from companion.core.types.voice import HOSTED_RECOGNISER, AudioClip, SpeakMode, SpeechEngine, VoiceSettings
from companion.voice.local_models import LocalSpeechModels
from tests.support.polling import wait_until
from tests.support.servers import MockResponse
from tests.ui.driver import (
    click_button,
    get_toast_text,
    get_ui_text,
    press_keys,
    type_text,
    wait_for_dialog,
    wait_for_widget,
)
from tests.voice.server_responses import BEEP
from tests.voice.speech import synthesize_clip
from ui.chat.pane import ChatPane
from ui.voice import devices
from ui.voice.devices import AudioDeviceKind
from ui.voice.speech_player import SpeechPlayer

LONG_AUDIO_RESPONSE = MockResponse(AudioClip(BEEP.samples * 300, BEEP.sample_rate).to_wav())


@pytest.fixture
def pane(window, runner, app, robin_id, server, virtual_audio):
    """The chat pane, with synthesis and transcription on the scripted server, which records each request."""
    server.routes["/v1/audio/transcriptions"] = MockResponse({"text": "I moved to Leeds."})
    speech_settings = {"engine": SpeechEngine.OPENAI, "speech_url": server.url, "speech_model": "talker"}
    transcription_settings = {
        "recogniser": HOSTED_RECOGNISER,
        "transcription_url": server.url,
        "transcription_model": "hearer",
    }
    runner.run(app.voice.update_choice(robin_id, **speech_settings, **transcription_settings))
    return window.findChild(ChatPane)


def list_spoken_texts(server):
    return [body["input"] for body in server.post_bodies if isinstance(body, dict)]


def send_message(pane, text):
    type_text(pane.composer.field, text)
    press_keys(pane.composer.field, "Return")


async def wait_for_text(pane, text):
    await wait_until(lambda: text in get_ui_text(pane))


async def wait_for_silence(room):
    await wait_until(lambda: time.monotonic() - room.last_sound_time > 0.3, 20)


async def start_long_speech(pane, app, robin, server, room):
    server.routes["/v1/audio/speech"] = LONG_AUDIO_RESPONSE
    await app.voice.update_choice(robin, when=SpeakMode.ALWAYS)
    send_message(pane, "Hi")
    await wait_until(lambda: room.first_sound_time)


async def test_speech_starts_during_streaming_and_skips_retracted_text(
    pane, app, robin_id, model, server, virtual_audio
):
    resume_event = asyncio.Event()
    model.replies.append(["Good morning. Let me", resume_event, StreamRestart(), "It is *not* late. *yawns*"])
    await app.voice.update_choice(robin_id, when=SpeakMode.ALWAYS)
    send_message(pane, "Hi")
    await wait_until(lambda: virtual_audio.first_sound_time)
    assert list_spoken_texts(server) == ["Good morning."]
    resume_event.set()
    await wait_until(lambda: not pane.talk.is_active and not app.chat.replying_persona_ids)
    assert list_spoken_texts(server) == ["Good morning.", "It is not late."]


@pytest.mark.parametrize("action", ["typing", "stop", "escape", "talking", "deleting", "erasing", "off the record"])
async def test_user_action_stops_speech(pane, app, robin_id, server, virtual_audio, action):
    await start_long_speech(pane, app, robin_id, server, virtual_audio)
    reply = (await app.chat.open(robin_id).list_messages())[-1]
    interrupt = {
        "typing": lambda: type_text(pane.composer.field, "a"),
        "escape": lambda: press_keys(pane.composer.field, "Esc"),
        "stop": lambda: click_button(pane, "Stop speaking"),
        "talking": lambda: click_button(pane, "Talk"),
        "deleting": lambda: app.chat.open(robin_id).delete_message(reply.id),
        "erasing": lambda: app.memories.erase_content(phrase="I see"),
        "off the record": lambda: click_button(pane, "Off the record"),
    }[action]()
    await (interrupt or asyncio.sleep(0))
    await wait_until(lambda: "Speaking" not in get_ui_text(pane), 20)
    await wait_for_silence(virtual_audio)


async def test_settings_changed_during_load_are_not_overwritten(pane, app, robin_id, virtual_audio, monkeypatch):
    get_settings = app.voice.get_choice

    async def get_stale_settings(persona_id):
        monkeypatch.setattr(app.voice, "get_choice", get_settings)
        stale_settings = await get_settings(persona_id)
        await app.voice.update_choice(robin_id, when=SpeakMode.ALWAYS)
        return stale_settings

    monkeypatch.setattr(app.voice, "get_choice", get_stale_settings)
    await pane.talk.attach_conversation(app.chat.open(robin_id))
    send_message(pane, "Hi")
    await wait_until(lambda: virtual_audio.first_sound_time)


async def test_reply_to_typed_message_is_not_spoken_but_can_be_replayed(pane, app, server, virtual_audio):
    send_message(pane, "Hi")
    await wait_until(lambda: len(pane.transcript.rows) == 2 and not app.chat.replying_persona_ids)
    assert not pane.talk.is_active
    for _ in range(2):
        virtual_audio.clear_recording()
        pane.run_last_action("speak")
        await wait_until(lambda: virtual_audio.first_sound_time and not pane.talk.is_active)
    assert list_spoken_texts(server) == ["I see."]


async def test_dictation_fills_composer_and_reply_is_spoken(pane, voice, model, server, virtual_audio):
    clip, button = synthesize_clip("Thank you very much."), await wait_for_widget(pane, "Talk")
    type_text(pane.composer.field, "News:")
    QTest.mousePress(button, Qt.MouseButton.LeftButton)
    await wait_for_text(pane, "The microphone is on")
    assert virtual_audio.is_microphone_open
    playback_task = asyncio.ensure_future(virtual_audio.feed_microphone(clip))
    await wait_until(lambda: pane.talk.bar.meter.value() > 50)
    await playback_task
    QTest.mouseRelease(button, Qt.MouseButton.LeftButton)
    await wait_until(lambda: pane.composer.field.toPlainText() == "News: I moved to Leeds.")
    assert (virtual_audio.is_microphone_open, "microphone" in get_ui_text(pane), model.requests) == (False, False, [])
    send_message(pane, " Today!")
    await wait_until(lambda: list_spoken_texts(server) == ["I see."])


async def test_silent_recording_produces_no_transcript(pane, window, server):
    await click_button(pane, "Talk")
    await wait_for_text(pane, "The microphone is on")
    await click_button(pane, "Done")
    await wait_until(lambda: get_toast_text(window.context) == "No words were heard.")
    assert (pane.composer.field.toPlainText(), server.requests) == ("", [])


async def test_user_speech_interrupts_playback_with_headphones(
    pane, voice, app, robin_id, model, server, virtual_audio
):
    clip = synthesize_clip("Thank you very much.")
    await app.voice.update_choice(robin_id, headphones=True)
    await click_button(pane, "Voice")
    await wait_for_text(pane, "Just talk")
    await start_long_speech(pane, app, robin_id, server, virtual_audio)
    model.default_reply = "*nods*"
    await virtual_audio.feed_microphone(clip)
    assert "Speaking" not in get_ui_text(pane)
    await wait_until(lambda: "I moved to Leeds." in model.last_prompt)


async def test_microphone_closes_when_status_bar_is_hidden(pane, window, virtual_audio):
    await click_button(pane, "Voice")
    await wait_for_text(pane, "Just talk")
    window.context.show_pane("settings")
    await wait_until(lambda: not virtual_audio.is_microphone_open)
    assert not pane.header.voice.isChecked()


@pytest.mark.qt_log_ignore("Stream failed to connect", extend=True)
async def test_unplugged_speaker_does_not_fall_back_to_another_device(
    pane, window, app, robin_id, server, virtual_audio
):
    virtual_audio.load_module("module-remap-sink", "master=speaker", "sink_name=headset")
    headset = b"headset".hex()
    await wait_until(lambda: _has_device(AudioDeviceKind.SPEAKER, headset))
    await app.voice.update_choice(robin_id, speaker=headset)
    await start_long_speech(pane, app, robin_id, server, virtual_audio)
    virtual_audio.unload_modules()
    await wait_until(lambda: "The speaker is unplugged" in get_toast_text(window.context))
    await wait_for_silence(virtual_audio)
    assert devices.list_device_problems() == []
    assert devices.list_device_problems([VoiceSettings(speaker="00")]) == [
        str(AudioDeviceKind.SPEAKER.make_disconnected_error())
    ]


@pytest.mark.qt_log_ignore("Stream failed to connect", extend=True)
async def test_recording_is_transcribed_after_microphone_is_unplugged(
    pane, window, voice, app, robin_id, virtual_audio
):
    clip = synthesize_clip("Thank you very much.")
    virtual_audio.load_module("module-remap-source", "master=mouth.monitor", "source_name=usb")
    await wait_until(lambda: _has_device(AudioDeviceKind.MICROPHONE, b"usb".hex()))
    await app.voice.update_choice(robin_id, microphone=b"usb".hex())
    await click_button(pane, "Talk")
    await wait_for_text(pane, "The microphone is on")
    await virtual_audio.feed_microphone(clip)
    virtual_audio.unload_modules()
    await wait_until(lambda: "The microphone is unplugged" in get_toast_text(window.context))
    await wait_until(lambda: pane.composer.field.toPlainText() == "I moved to Leeds.")


async def _has_device(kind, device_id):
    return device_id in await devices.list_device_names(kind)


async def test_text_chat_works_without_audio_library(pane, window, app, robin_id, monkeypatch):
    monkeypatch.setitem(sys.modules, "PySide6.QtMultimedia", None)
    await app.voice.update_choice(robin_id, when=SpeakMode.ALWAYS)
    send_message(pane, "Hi")
    await wait_until(lambda: "a library is missing" in get_toast_text(window.context))
    await wait_until(lambda: [row.message.text for row in pane.transcript.rows] == ["Hi", "I see."])
    assert "a library is missing" in devices.list_device_problems()[0]


async def test_proactive_message_is_spoken_only_in_active_window(pane, window, app, robin_id, server):
    await app.voice.update_choice(robin_id, when=SpeakMode.ALWAYS)
    await wait_until(window.isActiveWindow)
    app.events.publish(ProactiveMessageSent(robin_id, 1, "Good luck today."))
    await wait_until(lambda: list_spoken_texts(server) == ["Good luck today."] and not pane.talk.is_active)
    other_window = QMainWindow()
    other_window.show()
    other_window.activateWindow()
    await wait_until(lambda: not window.isActiveWindow())
    app.events.publish(ProactiveMessageSent(robin_id, 2, "How did it go?"))
    assert not SpeechPlayer.get_instance(window.context).is_busy
    other_window.close()


async def test_header_indicates_hosted_voice(pane, app, robin_id):
    app.settings.update_section("chat", model="small")
    await wait_for_text(pane, "Your words go to a server on this computer")
    await app.voice.update_choice(robin_id, transcription_url="https://voice.example")
    assert "on this computer" not in get_ui_text(pane)
    assert "sent to the voice server" in get_ui_text(pane)


async def test_model_download_requires_confirmation(pane, app, robin_id, server, virtual_audio, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setattr(LocalSpeechModels, "is_installed", lambda *_: False)
    await app.voice.update_choice(robin_id, recogniser="small")
    await click_button(pane, "Voice")
    confirm_dialog = await wait_for_dialog(pane)
    assert "Whisper small, 968 MB" in get_ui_text(confirm_dialog)
    await click_button(confirm_dialog, "Cancel")
    await wait_until(lambda: not pane.header.voice.isChecked())
    assert (server.requests, virtual_audio.is_microphone_open) == ([], False)
