import shutil
from dataclasses import replace

import pytest

from companion.core.errors import ModelError
from companion.core.paths import AppPaths
from companion.core.types.personas import PersonaProfile
from companion.core.types.voice import AudioClip, SpeakMode, VoiceSettings
from companion.providers.local.downloads import get_repo_directory
from companion.voice import clip_cache
from companion.voice.catalogue import load_recognisers
from companion.voice.engine_selection import strip_sound_labels
from tests.support.servers import ScriptedServer, make_hub_file_route
from tests.voice.speech import DEFAULT_SETTINGS, get_voice_path, synthesize_clip

pytestmark = pytest.mark.slow


@pytest.fixture
def app_without_models(runner, open_app, tmp_path):
    return runner.run(open_app(replace(AppPaths.from_directory(tmp_path / "bare"), models=tmp_path / "models")))


async def test_higher_speed_shortens_clip(voice):
    slow_clip, fast_clip = [
        await voice.synthesize_sentence(VoiceSettings(speed=speed), "Good morning to you.") for speed in (0.5, 2)
    ]
    assert slow_clip.duration_seconds > 1.5 * fast_clip.duration_seconds


async def test_corrupt_voice_is_reported_and_worker_recovers(voice, robin_id, tmp_path):
    custom_path = tmp_path / "my voice.onnx"
    custom_path.write_bytes(get_voice_path().read_bytes()[:100_000])
    await voice.update_choice(robin_id, piper_voice=str(custom_path))
    with pytest.raises(ModelError, match=r"my voice\.onnx\.json is missing"):
        await voice.synthesize_sentence(await voice.get_choice(robin_id), "Hello.")
    shutil.copy(f"{get_voice_path()}.json", f"{custom_path}.json")
    assert await voice.check_voices() == [
        "Robin's voice: my voice.onnx is damaged, or is not a Piper voice. Choose another voice."
    ]
    shutil.copy(get_voice_path(), custom_path)
    assert (await voice.synthesize_sentence(await voice.get_choice(robin_id), "Hello.")).duration_seconds > 0.2
    assert await voice.check_voices() == []


async def test_corrupt_recogniser_raises_on_every_call(voice, app, app_without_models):
    model = load_recognisers()[DEFAULT_SETTINGS.recogniser]
    valid_path, corrupt_path = (
        get_repo_directory(model.repo, item.paths.models) / model.files[0] for item in (app, app_without_models)
    )
    corrupt_path.parent.mkdir(parents=True)
    for length in (10, 5_000_000):
        corrupt_path.write_bytes(valid_path.read_bytes()[:length])
        with pytest.raises(ModelError, match="Whisper base can't be run"):
            await app_without_models.voice.transcribe_clip(DEFAULT_SETTINGS, synthesize_clip("Thank you very much."))
    await app_without_models.voice.remove_model(model)
    assert app_without_models.voice.list_missing_models(DEFAULT_SETTINGS, listening=True) == [model]


async def test_check_does_not_download_and_corrupt_download_is_removed(app_without_models, monkeypatch):
    persona = await app_without_models.personas.create_persona(PersonaProfile(name="Robin"))
    model = load_recognisers()["tiny"]
    with ScriptedServer() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        assert await app_without_models.voice.check_voices() == []
        await app_without_models.voice.update_choice(persona.id, when=SpeakMode.ALWAYS)
        assert ["not downloaded" in item for item in await app_without_models.voice.check_voices()] == [True]
        assert hub.requests == []

        hub.routes = {f"/{model.repo}/resolve/main/{name}": make_hub_file_route(b"{}") for name in model.source_files}
        with pytest.raises(ModelError, match="arrived damaged"):
            await app_without_models.voice.download_model(model, lambda _: None)
    assert list(get_repo_directory(model.repo, app_without_models.paths.models).iterdir()) == []


async def test_persona_settings_survive_restart_and_erasure(app, robin_id, open_app):
    other_persona = await app.personas.create_persona(PersonaProfile(name="Ash"))
    await app.voice.update_choice(robin_id, when=SpeakMode.ALWAYS)
    await app.voice.update_choice(robin_id, speed=1.5)
    await app.close()
    app = await open_app()
    assert await app.voice.get_choice(robin_id) == VoiceSettings(when=SpeakMode.ALWAYS, speed=1.5)
    assert await app.voice.get_choice(other_persona.id) == VoiceSettings()
    await app.memories.erase_content(phrase="always")
    assert (await app.voice.get_choice(robin_id)).speed == 1.5


async def test_clip_cache_evicts_oldest_clips(db, events, monkeypatch):
    monkeypatch.setattr(clip_cache, "MAX_CACHE_BYTES", 100)
    cache = clip_cache.ClipCache(db, events)
    for message_id in range(5):
        cache.add_clip(message_id, "Hello.", AudioClip(bytes(40)))
    assert cache.message_ids == {3, 4}
    await cache.close()


def test_strip_sound_labels_removes_non_speech_labels():
    assert strip_sound_labels("[BLANK_AUDIO] (door closes) ♪ .") == ""
    assert strip_sound_labels(" *coughs* Hello  there.") == "Hello there."
