"""End-to-end test of hands-free voice, with the real window and a real PulseAudio server."""

import pytest

from tests.support.polling import wait_until
from tests.ui.conftest import (
    open_window,  # noqa: F401
    window,  # noqa: F401
)
from tests.ui.driver import click_button, get_ui_text
from tests.voice.speech import DEFAULT_SETTINGS, compute_word_recall, split_words, synthesize_clip

pytestmark = pytest.mark.slow

USER_TEXT = "My sister is coming to visit on Friday."
REPLY_TEXT = "That is wonderful news. You could cook dinner for her."


async def test_hands_free_transcribes_speech_and_speaks_reply(window, voice, virtual_audio, app, robin_id, model):  # noqa: F811
    model.replies.append("*smiles* That is **wonderful** news. 🎉 You could cook dinner for her.")
    # Loop the speaker output back into the microphone, as on a laptop.
    virtual_audio.load_module("module-loopback", "source=speaker.monitor", "sink=mouth", "latency_msec=50")
    clip = synthesize_clip(USER_TEXT)
    await click_button(window, "Voice")
    await wait_until(lambda: "The microphone is on" in get_ui_text(window))
    await virtual_audio.feed_microphone(clip)
    await wait_until(lambda: "Speaking" in get_ui_text(window), 90)
    await wait_until(lambda: "Just talk" in get_ui_text(window), 90)
    transcript = await voice.transcribe_clip(DEFAULT_SETTINGS, virtual_audio.recording)

    assert compute_word_recall(REPLY_TEXT, transcript) >= 0.8, transcript
    assert "smiles" not in split_words(transcript)

    # If the playback had been transcribed, that message would precede this one.
    await virtual_audio.feed_microphone(synthesize_clip("Thank you very much."))
    await wait_until(lambda: len(model.requests) >= 2, 90)
    first_message, _, second_message, *_ = await app.chat.open(robin_id).list_messages()
    assert compute_word_recall(USER_TEXT, first_message.text) >= 0.8, first_message.text
    assert split_words(second_message.text) == ["thank", "you", "very", "much"]
