from companion.core.events import ChangeTopic
from companion.core.types.memories import EntityKind
from companion.store.tables.base import BaseRow, declare_enum, declare_foreign_key, declare_json


class EntityRow(BaseRow, table=True):
    __tablename__ = "entity"
    change_topic = ChangeTopic.ENTITY, "id"

    persona_id: int = declare_foreign_key("persona")
    kind: EntityKind = declare_enum(EntityKind)
    name: str
    description: str = ""
    described_by_user: bool = False
    described_from: dict[str, str] | None = declare_json(default=None)
    """For a generated description, the text digest of each source memory, keyed by memory id."""
    described_through: int = 0
    """The highest memory id at the time the description was generated."""
    maybe_same_as: int | None = declare_foreign_key("entity", "SET NULL", default=None)
    by_user: bool = False
    """True if the user added or edited the entity, which is then listed even with no mentions."""
    removed: bool = False
    """True if the user removed the entity. Its aliases are retained to prevent re-creation."""


class AliasRow(BaseRow, table=True):
    """One name of an entity. The primary name also has a row."""

    __tablename__ = "alias"
    change_topic = ChangeTopic.ENTITY, "entity_id"

    entity_id: int = declare_foreign_key("entity")
    text: str


class MentionRow(BaseRow, table=True):
    __tablename__ = "mention"
    change_topic = ChangeTopic.ENTITY, "entity_id"

    entity_id: int = declare_foreign_key("entity")
    memory_id: int = declare_foreign_key("memory")
