from datetime import datetime
from typing import Any

from sqlmodel import Field

from companion.core.events import ChangeTopic
from companion.core.types.personas import SecondaryKeyLogic
from companion.store.tables.base import BaseRow, declare_datetime, declare_enum, declare_foreign_key, declare_json


class PersonaRow(BaseRow, table=True):
    __tablename__ = "persona"
    change_topic = ChangeTopic.PERSONA, "id"

    name: str
    tagline: str = ""
    identity: str = ""
    about_user: str = ""
    style: str = ""
    facts: dict[str, str] = declare_json(default_factory=dict)
    greeting: str = ""
    other_greetings: list[str] = declare_json(default_factory=list)
    role_play: bool = False
    nickname: str = ""
    personality: str = ""
    scenario: str = ""
    examples: str = ""
    system_prompt: str = ""
    last_instructions: str = ""
    character_note: str = Field(default="", sa_column_kwargs={"server_default": ""})
    notes: str = ""
    lore_depth: int = 2
    lore_tokens: int | None = None
    lore_chains: bool = False
    mood: str = ""
    mood_energy: int = 3
    mood_user_seemed: str = ""
    mood_at: datetime | None = declare_datetime(default=None)
    created_at: datetime = declare_datetime()
    deleted_at: datetime | None = declare_datetime(default=None)
    """The soft-deletion time, which makes deletion fast and undoable. The rows are purged later."""
    purging: bool = False
    """True once the purge has started, after which the deletion can't be undone."""
    avatar: bytes | None = None


class ProfileRevisionRow(BaseRow, table=True):
    __tablename__ = "persona_revision"
    change_topic = ChangeTopic.PERSONA, "persona_id"

    persona_id: int = declare_foreign_key("persona")
    field: str
    text: str
    replaced_at: datetime = declare_datetime()


class CardRow(BaseRow, table=True):
    """The character card from which a persona was imported."""

    __tablename__ = "persona_card"
    change_topic = ChangeTopic.PERSONA, "persona_id"

    persona_id: int = declare_foreign_key("persona")
    fingerprint: str
    original: dict[str, Any] = declare_json()


class LoreRow(BaseRow, table=True):
    __tablename__ = "lore"
    change_topic = ChangeTopic.PERSONA, "persona_id"

    persona_id: int = declare_foreign_key("persona")
    keys: list[str] = declare_json()
    second_keys: list[str] = declare_json()
    needs: SecondaryKeyLogic = declare_enum(SecondaryKeyLogic)
    enabled: bool
    constant: bool
    case_sensitive: bool
    whole_words: bool
    order: float
    priority: float
    chance: float
    depth: int | None
    starts_chain: bool
    joins_chain: bool
    title: str
    content: str
    original: dict[str, Any] = declare_json()
