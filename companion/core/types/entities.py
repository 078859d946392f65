"""The value type for entities: people, pets, places and organisations."""

from dataclasses import dataclass

from companion.core.types.memories import EntityKind


@dataclass(frozen=True, kw_only=True)
class Entity:
    id: int
    kind: EntityKind
    name: str
    aliases: tuple[str, ...]
    """Names other than `name`."""
    description: str
    described_by_user: bool
    memory_count: int
    """The number of live memories that mention the entity."""
    maybe_same_as: int | None
    """The id of a similarly named entity, which the user should merge with this one or mark as distinct."""
