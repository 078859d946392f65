"""Facade for entities: the people, pets, places and organisations in a persona's memories."""

from collections.abc import Sequence

from companion.core.i18n import tr
from companion.core.types.entities import Entity
from companion.core.types.memories import EntityKind, Memory
from companion.memory.entities import editing
from companion.runtime.wiring.services import AppServices


class EntityFacade:
    def __init__(self, services: AppServices) -> None:
        self._db = services.db

    async def list_entities(self, persona_id: int) -> list[Entity]:
        """List the entities of `persona_id`, most frequently mentioned first."""
        return await self._db.read(editing.list_entities, persona_id)

    async def list_memories(self, entity_id: int, limit: int = 200) -> list[Memory]:
        """List the live memories that mention `entity_id`, newest first."""
        return await self._db.read(editing.list_entity_memories, entity_id, limit)

    async def create_entity(self, persona_id: int, name: str, kind: EntityKind) -> int:
        return await self._db.write_undoable(tr("Add a name"), editing.create_entity, persona_id, name, kind)

    async def edit_entity(
        self,
        entity_id: int,
        *,
        name: str | None = None,
        kind: EntityKind | None = None,
        aliases: Sequence[str] | None = None,
        description: str | None = None,
    ) -> None:
        """`aliases` replaces all existing aliases. An empty `description` re-enables model-written descriptions."""
        await self._db.write_undoable(
            tr("Edit a name"),
            editing.edit_entity,
            entity_id,
            name=name,
            kind=kind,
            aliases=aliases,
            description=description,
        )

    async def merge_entities(self, target_id: int, other_id: int) -> None:
        await self._db.write_undoable(tr("Merge"), editing.merge_entities, target_id, other_id)

    async def dismiss_merge_candidate(self, entity_id: int) -> None:
        """Record that `entity_id` is distinct from its `maybe_same_as` entity."""
        await self._db.write_undoable(tr("Keep apart"), editing.dismiss_merge_candidate, entity_id)

    async def remove_entity(self, entity_id: int) -> None:
        """Hide `entity_id` and prevent its re-creation. Its memories are kept."""
        await self._db.write_undoable(tr("Remove a name"), editing.remove_entity, entity_id)
