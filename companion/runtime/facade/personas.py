"""Facade for personas, their lore and their cards."""

import asyncio
from datetime import tzinfo
from pathlib import Path
from typing import Any

from companion.core.i18n import tr
from companion.core.types.personas import (
    CardImportResult,
    CharacterCard,
    Lorebook,
    LoreEntry,
    Persona,
    PersonaInsights,
    PersonaProfile,
    ProfileRevision,
)
from companion.importing.cards.persistence import store_card
from companion.importing.cards.reader import read_card_from_path
from companion.importing.cards.serialization import write_card
from companion.persona import lorebook, repository
from companion.persona.avatar import create_avatar
from companion.persona.draft import draft_profile
from companion.persona.insights import get_insights
from companion.runtime.loops.loop import BackgroundLoop
from companion.runtime.persona_deletion import PersonaDeleter
from companion.runtime.wiring.services import AppServices


class PersonaFacade:
    """Persona creation is not undoable, because undoing it would also delete all later messages."""

    def __init__(self, services: AppServices) -> None:
        self._services = services
        self._db = services.db
        deleter = PersonaDeleter(services)
        self.delete_persona = deleter.delete_persona
        self.close = deleter.close
        self.loops = (BackgroundLoop(deleter.purge_expired, 60, services.events),)

    def list_starters(self) -> list[PersonaProfile]:
        return repository.load_starters()

    async def list_personas(self) -> list[Persona]:
        return await self._db.read(repository.list_personas)

    async def get_persona(self, persona_id: int) -> Persona:
        return await self._db.read(repository.get_persona, persona_id)

    async def get_current_persona(self) -> Persona | None:
        return await self._db.read(repository.get_current_persona)

    async def switch_persona(self, persona_id: int) -> None:
        await self._db.write(repository.set_current_persona, persona_id)

    async def resolve_persona(self, name: str | None) -> Persona:
        """Return the persona called `name`, or the current one if None. An empty store gets the first starter."""
        return await self._db.write(repository.resolve_persona, name, *self._name_and_zone)

    async def create_persona(self, profile: PersonaProfile) -> Persona:
        return await self._db.write(repository.create_persona, profile, *self._name_and_zone)

    async def draft_profile(self, source_text: str) -> PersonaProfile:
        return await draft_profile(self._services.models.foreground, source_text)

    async def duplicate_persona(self, persona_id: int) -> Persona:
        """Copy `persona_id` without its messages or memories."""
        return await self._db.write(repository.duplicate_persona, persona_id, *self._name_and_zone)

    async def edit_persona(self, persona_id: int, *, coalesce: bool = False, **changes: Any) -> Persona:
        """Apply `changes` to profile fields. With `coalesce`, the edit joins the previous revision."""
        return await self._db.write_undoable(
            tr("Edit persona"), repository.update_persona, persona_id, changes, coalesce
        )

    async def set_avatar(self, persona_id: int, image_path: Path) -> None:
        await self.edit_persona(persona_id, avatar=await asyncio.to_thread(create_avatar, image_path))

    async def list_revisions(self, persona_id: int, field: str) -> list[ProfileRevision]:
        return await self._db.read(repository.list_revisions, persona_id, field)

    async def get_insights(self, persona_id: int) -> PersonaInsights:
        return await self._db.read(get_insights, persona_id)

    async def list_lore(self, persona_id: int) -> dict[int, LoreEntry]:
        return await self._db.read(lorebook.get_entries, persona_id)

    async def save_lore(self, persona_id: int, entry: LoreEntry, entry_id: int | None = None) -> None:
        name = tr("Add lore") if entry_id is None else tr("Edit lore")
        await self._db.write_undoable(name, lorebook.save_entry, persona_id, entry, entry_id)

    async def delete_lore(self, entry_id: int) -> None:
        await self._db.write_undoable(tr("Delete lore"), lorebook.delete_entry, entry_id)

    async def read_card(self, path: Path) -> CharacterCard | Lorebook:
        return await asyncio.to_thread(read_card_from_path, path)

    async def import_card(self, path: Path, persona_id: int | None) -> CardImportResult:
        """Import a card at `path` as a new persona, or a lorebook into `persona_id`."""
        card = await self.read_card(path)
        if isinstance(card, Lorebook):
            return await self._db.write_undoable(tr("Import lore"), store_card, card, persona_id, *self._name_and_zone)
        return await self._db.write(store_card, card, persona_id, *self._name_and_zone)

    async def export_card(self, persona_id: int, path: Path) -> None:
        await asyncio.to_thread(write_card, await self._db.read(repository.get_card, persona_id), path)

    @property
    def _name_and_zone(self) -> tuple[str, tzinfo]:
        return self._services.settings.current.user.name, self._services.clock.get_timezone()
