"""Routes synthesis and transcription to the local or hosted engine that a persona's settings select."""

import asyncio
import re
from contextlib import suppress
from pathlib import Path

from companion.core.errors import CompanionError
from companion.core.text import sanitize_text
from companion.core.types.locality import Locality
from companion.core.types.voice import AudioClip, SpeakMode, SpeechEngine, VoiceSettings
from companion.providers.addresses import is_loopback
from companion.providers.keys import ApiKeyStore
from companion.voice.hosted import HostedSpeechClient, resolve_voice_url
from companion.voice.local_models import LocalSpeechModels
from companion.voice.vad import has_voice

_SOUND_LABEL = re.compile(r"\[[^\]]*\]|\([^)]*\)|\*[^*]*\*|[♪♫]|>>")
_PRELOAD_CLIP = AudioClip(bytes(1000))
"""A clip too short for Whisper to decode, so transcribing it only loads the model."""


class SpeechEngineSelector:
    def __init__(self, models_directory: Path, keys: ApiKeyStore) -> None:
        self.local = LocalSpeechModels(models_directory)
        self.hosted = HostedSpeechClient(keys)

    async def synthesize_speech(self, settings: VoiceSettings, text: str) -> AudioClip:
        if settings.synthesis_server_url is not None:
            return await self.hosted.synthesize_speech(settings, text)
        return await self.local.synthesize_speech(settings.piper_voice, text, settings.speed)

    async def transcribe_clip(self, settings: VoiceSettings, clip: AudioClip) -> str:
        """Return the text of `clip`. Silence and noise return "" without reaching any recogniser."""
        if not await asyncio.to_thread(has_voice, clip):
            return ""
        if settings.transcription_server_url is not None:
            text = await self.hosted.transcribe_clip(settings, clip)
        else:
            text = await self.local.transcribe_clip(settings.recogniser, clip, settings.language)
        return strip_sound_labels(sanitize_text(text))

    async def preload_models(self, settings: VoiceSettings, *, speaking: bool = False, listening: bool = False) -> None:
        if listening and settings.transcription_server_url is None:
            await self.local.transcribe_clip(settings.recogniser, _PRELOAD_CLIP, "en")
        if speaking and settings.engine is SpeechEngine.PIPER:
            await self.local.synthesize_speech(settings.piper_voice, "a", 1)

    async def find_errors(self, settings: VoiceSettings) -> list[CompanionError]:
        """Return the synthesis and transcription errors of `settings`, without downloads or network requests."""
        errors = []
        for check in (self._check_synthesis, self._check_transcription):
            try:
                await check(settings)
            except CompanionError as error:
                errors.append(error)
        return errors

    async def _check_synthesis(self, settings: VoiceSettings) -> None:
        is_required = settings.when is SpeakMode.ALWAYS or "piper_voice" in settings.dump_overrides()
        if settings.synthesis_server_url is not None:
            await self.hosted.get_synthesis_endpoint(settings)
        elif is_required or not self.local.list_missing_models(settings, speaking=True):
            await self.preload_models(settings, speaking=True)

    async def _check_transcription(self, settings: VoiceSettings) -> None:
        is_required = "recogniser" in settings.dump_overrides()
        if settings.transcription_server_url is not None:
            await self.hosted.get_transcription_endpoint(settings)
        elif is_required or not self.local.list_missing_models(settings, listening=True):
            await self.preload_models(settings, listening=True)


def get_locality(settings: VoiceSettings) -> Locality:
    """A voice server on a loopback address is unverified: its protocol can't tell whether it forwards requests."""
    urls = [url for url in (settings.synthesis_server_url, settings.transcription_server_url) if url is not None]
    with suppress(CompanionError):
        if all(is_loopback(resolve_voice_url(url)) for url in urls):
            return Locality.UNVERIFIED if urls else Locality.LOCAL
    return Locality.REMOTE


def strip_sound_labels(transcript: str) -> str:
    """Remove Whisper's non-speech labels, such as "[BLANK_AUDIO]" and "(door closes)", from `transcript`."""
    text = " ".join(_SOUND_LABEL.sub(" ", transcript).split())
    return text if re.search(r"\w", text) else ""
