"""Speech synthesis, transcription and voice cloning through the OpenAI and Fish Audio SDKs."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from companion.core.errors import InputError, ModelError
from companion.core.http import build_client_options
from companion.core.i18n import tr
from companion.core.settings.models import ModelSettings, Provider
from companion.core.types.voice import AUDIO_SUFFIXES, AUTO_LANGUAGE, AudioClip, SpeechEngine, VoiceClone, VoiceSettings
from companion.providers.addresses import get_base_url, get_host, is_loopback
from companion.providers.keys import ApiKeyStore
from companion.providers.server_errors import ServerResponseError, make_invalid_response_error, make_unreachable_error

if TYPE_CHECKING:
    import httpx
    from fishaudio import AsyncFishAudio
    from openai import AsyncOpenAI

TIMEOUT_SECONDS = 120
CLONES_PER_PAGE = 100
MAX_SAMPLE_MEGABYTES = 50


@dataclass(frozen=True)
class _VoiceEndpoint:
    base_url: str
    key: str = field(repr=False)
    model: str

    @property
    def host(self) -> str:
        return get_host(self.base_url)

    def build_http_options(self) -> dict[str, Any]:
        auth_header = {"authorization": f"Bearer {self.key}"} if self.key else {}
        timeout = 10, TIMEOUT_SECONDS, TIMEOUT_SECONDS, None
        return build_client_options(is_loopback(self.base_url), ["model"], lambda: auth_header) | {"timeout": timeout}

    def make_status_error(self, status: int, body: object) -> ModelError:
        return ServerResponseError(status, body).to_model_error(self.host, self.model, self.key)


class HostedSpeechClient:
    def __init__(self, keys: ApiKeyStore) -> None:
        self._keys = keys

    async def has_key(self, url: str) -> bool:
        return bool(await self._keys.get_key(resolve_voice_url(url)))

    async def set_key(self, url: str, key: str) -> None:
        await self._keys.set_key(resolve_voice_url(url), key)

    async def synthesize_speech(self, settings: VoiceSettings, text: str) -> AudioClip:
        endpoint, speed = await self.get_synthesis_endpoint(settings), settings.speed
        if settings.engine is SpeechEngine.FISH:
            voice_id = settings.fish_voice or None
            async with _open_fish_client(endpoint) as fish_client:
                data = await fish_client.tts.convert(text=text, reference_id=voice_id, format="wav", speed=speed)
                return AudioClip.from_wav(data)
        async with _open_openai_client(endpoint) as client:
            response = await client.audio.speech.create(
                model=endpoint.model, voice=settings.speech_voice, input=text, speed=speed, response_format="wav"
            )
            return AudioClip.from_wav(response.content)

    async def transcribe_clip(self, settings: VoiceSettings, clip: AudioClip) -> str:
        endpoint = await self.get_transcription_endpoint(settings)
        options: dict[str, Any] = {} if settings.language in ("", AUTO_LANGUAGE) else {"language": settings.language}
        async with _open_openai_client(endpoint) as client:
            response = await client.audio.transcriptions.create(
                model=endpoint.model, file=("speech.wav", clip.to_wav(), "audio/wav"), response_format="json", **options
            )
            if not isinstance(text := getattr(response, "text", None), str):
                raise make_invalid_response_error(endpoint.host)
            return text

    async def list_clones(self, settings: VoiceSettings) -> list[VoiceClone]:
        clones: list[VoiceClone] = []
        async with _open_fish_client(await self._get_fish_endpoint(settings)) as client:
            while True:
                page_number = len(clones) // CLONES_PER_PAGE + 1
                page = await client.voices.list(self_only=True, page_size=CLONES_PER_PAGE, page_number=page_number)
                clones += [VoiceClone(item.id, item.title, item.state == "trained") for item in page.items]
                if len(page.items) < CLONES_PER_PAGE or len(clones) >= page.total:
                    return clones

    async def create_clone(
        self, settings: VoiceSettings, name: str, samples: Sequence[Path | AudioClip], *, has_right: bool
    ) -> VoiceClone:
        if not has_right:
            raise InputError(tr("A voice can be cloned only if you have the right to use it."))
        recordings = await asyncio.to_thread(_read_samples, samples)
        async with _open_fish_client(await self._get_fish_endpoint(settings)) as client:
            voice = await client.voices.create(title=name, voices=recordings, visibility="private")
            return VoiceClone(voice.id, voice.title, voice.state == "trained")

    async def delete_clone(self, settings: VoiceSettings, clone_id: str) -> None:
        async with _open_fish_client(await self._get_fish_endpoint(settings)) as client:
            await client.voices.delete(quote(clone_id, safe=""))

    async def get_synthesis_endpoint(self, settings: VoiceSettings) -> _VoiceEndpoint:
        if settings.engine is SpeechEngine.FISH:
            return await self._get_fish_endpoint(settings)
        return await self._get_openai_endpoint(settings.speech_url, settings.speech_model)

    async def get_transcription_endpoint(self, settings: VoiceSettings) -> _VoiceEndpoint:
        return await self._get_openai_endpoint(settings.transcription_url, settings.transcription_model)

    async def _get_openai_endpoint(self, url: str, model: str) -> _VoiceEndpoint:
        if not model:
            raise ModelError(tr("No model is named for the voice server."), tr("Enter one in Settings, under Voice."))
        base_url = resolve_voice_url(url)
        return _VoiceEndpoint(base_url, await self._keys.get_key(base_url), model)

    async def _get_fish_endpoint(self, settings: VoiceSettings) -> _VoiceEndpoint:
        base_url = resolve_voice_url(settings.fish_url)
        if not (key := await self._keys.get_key(base_url)):
            raise InputError(tr("Fish Audio needs a key."), tr("Enter it in Settings, under Voice."))
        return _VoiceEndpoint(base_url, key, "")


def resolve_voice_url(url: str) -> str:
    """Normalize `url`. There is no default, so that text and audio only go to a server the user configured."""
    if not url.strip():
        raise ModelError(tr("The voice server has no address."), tr("Enter it in Settings, under Voice."))
    return get_base_url(ModelSettings(provider=Provider.OPENAI, url=url))


def _read_samples(samples: Sequence[Path | AudioClip]) -> list[bytes]:
    if not samples:
        raise InputError(tr("Record or add at least one sample."))
    try:
        size = sum(item.stat().st_size if isinstance(item, Path) else len(item.samples) for item in samples)
        if size > MAX_SAMPLE_MEGABYTES * 10**6:
            raise InputError(tr("The samples can be up to {limit} MB together.").format(limit=MAX_SAMPLE_MEGABYTES))
        return [_read_audio_file(item) if isinstance(item, Path) else item.to_wav() for item in samples]
    except OSError as error:
        message = tr("{path} can't be read: {cause}.").format(path=error.filename, cause=error.strerror)
        raise InputError(message) from error


def _read_audio_file(path: Path) -> bytes:
    if path.suffix.lower() not in AUDIO_SUFFIXES or not (data := path.read_bytes()):
        raise InputError(tr("{name} is not a sound file.").format(name=path.name))
    return data


@asynccontextmanager
async def _open_openai_client(endpoint: _VoiceEndpoint) -> AsyncIterator["AsyncOpenAI"]:
    def create_client() -> "AsyncOpenAI":
        import httpx2
        from openai import AsyncOpenAI

        http = httpx2.AsyncClient(**endpoint.build_http_options())
        client = AsyncOpenAI(api_key="none", base_url=endpoint.base_url, http_client=http, max_retries=0)
        # Trigger the client's lazy imports here, off the event loop.
        _ = client.audio.speech, client.audio.transcriptions
        return client

    async with await asyncio.to_thread(create_client) as client:
        import openai

        try:
            yield client
        except openai.APIStatusError as error:
            raise endpoint.make_status_error(error.status_code, error.body) from None
        except openai.APIConnectionError:
            raise make_unreachable_error(endpoint.host) from None
        except ValueError:
            raise make_invalid_response_error(endpoint.host) from None


@asynccontextmanager
async def _open_fish_client(endpoint: _VoiceEndpoint) -> AsyncIterator["AsyncFishAudio"]:
    def create_client() -> tuple["httpx.AsyncClient", "AsyncFishAudio"]:
        import httpx
        from fishaudio import AsyncFishAudio

        # The Fish Audio client adds the API version to each path.
        http = httpx.AsyncClient(base_url=endpoint.base_url.removesuffix("/v1"), **endpoint.build_http_options())
        return http, AsyncFishAudio(api_key=endpoint.key, httpx_client=http)

    http, client = await asyncio.to_thread(create_client)
    async with http:
        from fishaudio import exceptions

        try:
            yield client
        except exceptions.APIError as error:
            raise endpoint.make_status_error(error.status, error.message) from None
        except exceptions.APIConnectionError:
            raise make_unreachable_error(endpoint.host) from None
        except (exceptions.FishAudioError, ValueError):
            raise make_invalid_response_error(endpoint.host) from None
