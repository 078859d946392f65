import ormsgpack
import pytest

from companion.core.errors import CompanionError, InputError
from companion.core.types.locality import Locality
from companion.core.types.voice import HOSTED_RECOGNISER, AudioClip, SpeechEngine, VoiceClone, VoiceSettings
from companion.providers.keys import list_key_variables
from tests.support.polling import wait_until
from tests.support.servers import MockResponse
from tests.voice.server_responses import BEEP, make_fish_voice, parse_multipart
from tests.voice.speech import synthesize_clip


def make_hosted_settings(server, engine=SpeechEngine.OPENAI):
    urls = dict.fromkeys(("speech_url", "fish_url", "transcription_url"), server.url)
    names = {"speech_model": "talker", "speech_voice": "ash", "fish_voice": "v1", "transcription_model": "hearer"}
    return VoiceSettings(engine=engine, recogniser=HOSTED_RECOGNISER, speed=1.25, language="de", **urls, **names)


async def test_openai_synthesis_sends_settings_and_key(app, server, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "private")
    assert await app.voice.synthesize_sentence(make_hosted_settings(server), "Hello.") == BEEP
    (request,) = server.requests
    assert request.body == {
        "model": "talker",
        "voice": "ash",
        "input": "Hello.",
        "speed": 1.25,
        "response_format": "wav",
    }
    assert request.headers["authorization"] == "Bearer secret"
    assert "private" not in request.headers.values()


async def test_openai_transcription_sends_speech_but_not_silence(voice, server):
    server.routes["/v1/audio/transcriptions"] = MockResponse({"text": " Danke. "})
    clip = synthesize_clip("Thank you very much.")
    assert await voice.transcribe_clip(make_hosted_settings(server), AudioClip(bytes(64_000))) == ""
    assert await voice.transcribe_clip(make_hosted_settings(server), clip) == "Danke."
    (request,) = server.requests
    assert dict(parse_multipart(request)) == {
        "model": b"hearer",
        "language": b"de",
        "response_format": b"json",
        "file": clip.to_wav(),
    }


async def test_fish_synthesis_sends_settings_and_key(app, server):
    assert await app.voice.synthesize_sentence(make_hosted_settings(server, SpeechEngine.FISH), "Hello.") == BEEP
    fields = ormsgpack.unpackb(server.post_bodies[0])
    assert (fields["text"], fields["reference_id"], fields["format"], fields["prosody"]["speed"]) == (
        "Hello.",
        "v1",
        "wav",
        1.25,
    )
    assert server.requests[0].headers["authorization"] == "Bearer secret"


async def test_vendor_key_is_not_sent_to_other_hosts(app, server, monkeypatch):
    monkeypatch.delenv(list_key_variables(server.url)[-1])
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    for name in ("OPENAI_API_KEY", "FISH_API_KEY"):
        monkeypatch.setenv(name, "for-the-maker")
    with pytest.raises(InputError, match="needs a key"):
        await app.voice.synthesize_sentence(make_hosted_settings(server, SpeechEngine.FISH), "Hello.")
    await app.voice.synthesize_sentence(make_hosted_settings(server), "Hello.")
    assert ["authorization" in request.headers for request in server.requests] == [False]


@pytest.mark.parametrize("engine", [SpeechEngine.OPENAI, SpeechEngine.FISH])
async def test_server_errors_map_to_user_messages(app, server, engine):
    error_responses = {
        "did not accept the key": MockResponse({"message": "bad key secret"}, 401),
        "out of credit": MockResponse({"message": "pay"}, 402),
        "not a model's reply": MockResponse(b"<html>Welcome</html>"),
        "No model server answers": MockResponse(b"", 307, {"Location": f"{server.url}/elsewhere"}),
        "connection to": MockResponse([b"RIFF"], headers={"Content-Length": 1000}),
    }
    for expected, reply in error_responses.items():
        server.routes = dict.fromkeys(server.routes, reply)
        with pytest.raises(CompanionError, match=expected):
            await app.voice.synthesize_sentence(make_hosted_settings(server, engine), "Hello.")
    assert len(server.requests) == len(error_responses)


async def test_clones_are_created_listed_and_deleted(app, robin_id, server, tmp_path):
    settings, voice_entry = make_hosted_settings(server, SpeechEngine.FISH), make_fish_voice("v1", "Mine")
    pages = iter([[make_fish_voice(f"n{n}", "Old") for n in range(100)], [voice_entry]])
    server.routes["/model"] = lambda request: MockResponse(
        voice_entry if request.body else {"total": 101, "items": next(pages)}
    )
    server.routes["/model/v1"] = MockResponse(b"", 204)
    (sample := tmp_path / "me.mp3").write_bytes(b"sound")
    for samples, has_right, expected_error in (
        ([sample], False, "the right"),
        ([], True, "at least one"),
        ([tmp_path], True, "not a sound"),
    ):
        with pytest.raises(InputError, match=expected_error):
            await app.voice.create_clone(settings, "Mine", samples, has_right=has_right)
    assert server.requests == []

    assert await app.voice.create_clone(settings, "Mine", [sample, BEEP], has_right=True) == VoiceClone(
        "v1", "Mine", True
    )
    fields = {("title", b"Mine"), ("visibility", b"private"), ("voices", b"sound"), ("voices", BEEP.to_wav())}
    assert fields <= set(parse_multipart(server.requests[0]))
    assert len(await app.voice.list_clones(settings)) == 101
    await app.voice.update_choice(robin_id, fish_voice="v1")
    await app.voice.delete_clone(settings, "v1")
    assert (server.requests[-1].method, (await app.voice.get_choice(robin_id)).fish_voice) == ("DELETE", "")


async def test_clip_is_cached_until_message_is_deleted_or_erased(app, robin_id, run_turn, server):
    async def is_cache_miss(message_id):
        request_count = len(server.requests)
        await app.voice.synthesize_sentence(make_hosted_settings(server), "Hello.", message_id)
        return len(server.requests) > request_count

    deleted_message, erased_message = await run_turn("One thing."), await run_turn("A secret.")
    assert [
        await is_cache_miss(message.id)
        for message in (deleted_message, erased_message, deleted_message, erased_message)
    ] == [True, True, False, False]
    await app.chat.open(robin_id).delete_message(deleted_message.id)
    await wait_until(lambda: is_cache_miss(deleted_message.id))
    assert not await is_cache_miss(erased_message.id)
    await app.memories.erase_content(phrase="secret")
    assert await is_cache_miss(erased_message.id)

    off_record_message = await (await app.chat.open_off_record(robin_id)).send_message("Hush.")
    assert [await is_cache_miss(off_record_message.id) for _ in range(2)] == [True, True]


async def test_locality_depends_on_servers_in_use(app, server):
    remote_url = "https://voice.example"
    assert app.voice.get_locality(VoiceSettings(speech_url=remote_url, transcription_url=remote_url)) is Locality.LOCAL
    assert app.voice.get_locality(make_hosted_settings(server)) is Locality.UNVERIFIED
    assert app.voice.get_locality(VoiceSettings(engine=SpeechEngine.OPENAI, speech_url=remote_url)) is Locality.REMOTE
    assert (
        app.voice.get_locality(VoiceSettings(recogniser=HOSTED_RECOGNISER, transcription_url=remote_url))
        is Locality.REMOTE
    )
    assert app.voice.get_locality(VoiceSettings(engine=SpeechEngine.FISH)) is Locality.REMOTE
