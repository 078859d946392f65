import ormsgpack
import pytest
from PySide6.QtWidgets import QCheckBox, QComboBox, QLineEdit

from companion.core.types.personas import PersonaProfile
from companion.core.types.voice import SpeakMode, SpeechEngine, VoiceSettings
from tests.support.polling import wait_until
from tests.support.servers import MockResponse
from tests.ui.driver import (
    click_button,
    get_ui_text,
    press_keys,
    show_widget,
    type_text,
    wait_for_dialog,
    wait_for_widget,
)
from tests.voice.server_responses import make_fish_voice, parse_multipart
from tests.voice.speech import synthesize_clip
from ui.voice import devices, system_voices
from ui.voice.settings_page import VoiceSettingsPage
from ui.voice.speech_player import SpeechPlayer


@pytest.fixture
def page(context, virtual_audio):
    return show_widget(context, VoiceSettingsPage(context))


async def select_option(page, name, text):
    menu = await wait_for_widget(page, name, QComboBox)
    await wait_until(lambda: menu.findText(text) >= 0)
    menu.setCurrentText(text)
    menu.activated.emit(menu.currentIndex())


async def wait_for_settings(app, persona_id, **fields):
    async def has_expected_settings():
        return await app.voice.get_choice(persona_id) == VoiceSettings(**fields)

    await wait_until(has_expected_settings)


async def test_settings_are_saved_for_current_persona(page, context, app, robin_id):
    await select_option(page, "Speaker", "Mouth")
    await select_option(page, "Speak replies", "Always")
    await select_option(page, "Speed", "1.5×")
    await wait_for_settings(app, robin_id, when=SpeakMode.ALWAYS, speed=1.5, speaker=b"mouth".hex())
    await context.switch_persona((await app.personas.create_persona(PersonaProfile(name="Ash"))).id)
    await wait_until(lambda: "This is for Ash" in get_ui_text(page))
    assert (await wait_for_widget(page, "Speed", QComboBox)).currentText() == "1×"


async def test_preview_plays_audio_and_microphone_test_shows_transcript(page, voice, virtual_audio):
    clip = synthesize_clip("Thank you very much.")
    await click_button(page, "Preview")
    await wait_until(lambda: virtual_audio.first_sound_time, 60)
    await click_button(page, "Test")
    await wait_until(lambda: "The microphone is on" in get_ui_text(page))
    await virtual_audio.feed_microphone(clip)
    await click_button(page, "Done")
    await wait_until(lambda: "Heard: Thank you very much" in get_ui_text(page), 60)


async def test_system_voice_preview_plays(page, context, app, robin_id, monkeypatch):
    monkeypatch.setattr(system_voices, "ENGINE_NAME", "mock")
    await select_option(page, "Engine", "The system's voices")
    await wait_until(lambda: "system's own speaker" in get_ui_text(page))
    name = (await system_voices.list_voice_names())[-1]
    await select_option(page, "Voice", name)
    await wait_for_settings(app, robin_id, engine=SpeechEngine.SYSTEM, system_voice=name)
    await click_button(page, "Preview")
    player = SpeechPlayer.get_instance(context)
    await wait_until(lambda: player.is_audible)
    await wait_until(lambda: not player.is_busy)


async def test_clone_is_recorded_created_previewed_selected_and_deleted(
    page, voice, app, robin_id, server, virtual_audio
):
    clip = synthesize_clip("Thank you very much.")
    replies = iter([MockResponse({"message": "pay"}, 402), MockResponse(make_fish_voice("v1", "Mine"))])
    server.routes |= {"/model": lambda _: next(replies), "/model/v1": MockResponse(b"", 204)}
    await select_option(page, "Engine", "Fish Audio")
    url_field = await wait_for_widget(page, "Address", QLineEdit)
    url_field.selectAll()
    type_text(url_field, server.url)
    press_keys(url_field, "Return")
    await wait_for_settings(app, robin_id, engine=SpeechEngine.FISH, fish_url=server.url)

    await click_button(page, "Clone a voice…")
    clone_dialog = await wait_for_dialog(page)
    type_text(await wait_for_widget(clone_dialog, "Name of the voice"), "Mine")
    await click_button(clone_dialog, "Record")
    await wait_until(lambda: "The microphone is on" in get_ui_text(clone_dialog))
    await virtual_audio.feed_microphone(clip)
    await click_button(clone_dialog, "Done")
    await wait_until((await wait_for_widget(clone_dialog, "Samples")).count)
    assert not clone_dialog.action_button.isEnabled()
    clone_dialog.findChild(QCheckBox).click()
    await click_button(clone_dialog, "Clone")
    await wait_until(lambda: "out of credit" in get_ui_text(clone_dialog))
    await click_button(clone_dialog, "Clone")

    await click_button(page, "Try")
    await wait_until(lambda: virtual_audio.first_sound_time)
    assert dict(parse_multipart(server.requests[1]))["voices"].startswith(b"RIFF")
    assert ormsgpack.unpackb(server.post_bodies[2])["reference_id"] == "v1"
    await click_button(page, "Use")
    await wait_for_settings(app, robin_id, engine=SpeechEngine.FISH, fish_url=server.url, fish_voice="v1")
    await click_button(page, "Delete")
    await click_button(await wait_for_dialog(page), "Delete")
    await wait_until(lambda: "You have no cloned voices" in get_ui_text(page))
    await wait_for_settings(app, robin_id, engine=SpeechEngine.FISH, fish_url=server.url)


async def test_each_missing_device_is_reported_once(context, virtual_audio, monkeypatch):
    monkeypatch.setattr(devices, "_list_devices", lambda _: {})
    page = show_widget(context, VoiceSettingsPage(context))
    expected = "No speaker was found. Plug one in to hear replies. No microphone was found. Plug one in to talk aloud."
    await wait_until(lambda: expected in get_ui_text(page).splitlines())
