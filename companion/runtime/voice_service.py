"""Stores each persona's voice settings, and applies the speech engines to personas and their messages."""

from companion.core.i18n import tr
from companion.core.types.voice import AudioClip, VoiceSettings, VoiceSettingsChanged
from companion.persona import repository
from companion.runtime.turn.conversation import OFF_RECORD_FIRST_ID
from companion.runtime.wiring.services import AppServices
from companion.store.state import get_state, set_state
from companion.store.transaction import Transaction
from companion.voice.clip_cache import ClipCache
from companion.voice.engine_selection import SpeechEngineSelector

VOICE_STATE_KEY = "voice"


class VoiceService:
    def __init__(self, services: AppServices) -> None:
        self._db = services.db
        self._events = services.events
        self._clip_cache = ClipCache(services.db, services.events)
        self.engines = SpeechEngineSelector(services.paths.models, services.models.keys)

    async def get_choice(self, persona_id: int) -> VoiceSettings:
        return VoiceSettings.from_stored(await self._db.read(get_state, VOICE_STATE_KEY, persona_id))

    async def update_choice(self, persona_id: int, **changes: object) -> None:
        self._events.publish(VoiceSettingsChanged(persona_id, await self._db.write(_save_choice, persona_id, changes)))

    async def synthesize_sentence(self, settings: VoiceSettings, text: str, message_id: int | None = None) -> AudioClip:
        """Synthesize `text`, cached by `message_id`. System voices are handled by the window instead."""
        if message_id is None or message_id >= OFF_RECORD_FIRST_ID:
            return await self.engines.synthesize_speech(settings, text)
        if not (clip := self._clip_cache.get_clip(message_id, (settings, text))):
            clip = await self.engines.synthesize_speech(settings, text)
            self._clip_cache.add_clip(message_id, (settings, text), clip)
        return clip

    async def delete_clone(self, settings: VoiceSettings, clone_id: str) -> None:
        await self.engines.hosted.delete_clone(settings, clone_id)
        for persona in await self._db.read(repository.list_personas):
            if (await self.get_choice(persona.id)).fish_voice == clone_id:
                await self.update_choice(persona.id, fish_voice="")

    async def check_voices(self) -> list[str]:
        return [
            tr("{name}'s voice: {problem}").format(name=persona.name, problem=error)
            for persona in await self._db.read(repository.list_personas)
            for error in await self.engines.find_errors(await self.get_choice(persona.id))
        ]

    async def close(self) -> None:
        await self._clip_cache.close()
        await self.engines.local.close()


def _save_choice(tx: Transaction, persona_id: int, changes: dict[str, object]) -> VoiceSettings:
    previous = VoiceSettings.from_stored(get_state(tx, VOICE_STATE_KEY, persona_id))
    settings = VoiceSettings.model_validate(previous.dump_overrides() | changes)
    set_state(tx, VOICE_STATE_KEY, settings.dump_overrides(), persona_id)
    return settings
