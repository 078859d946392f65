"""Value types for personas, lore and character cards."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

from companion.core.types.memories import Memory

MAX_NAME_CHARACTERS = 80
MAX_TEXT_CHARACTERS = 200_000
VERSIONED_FIELDS = ("identity", "about_user", "style")
"""The profile fields whose previous values are stored as revisions."""


@dataclass(frozen=True, kw_only=True)
class Mood:
    label: str
    energy: int
    """1 (drained) to 5 (lively)."""
    user_seemed: str


@dataclass(frozen=True, kw_only=True)
class PersonaProfile:
    """The user-authored definition of a persona. No automatic process modifies it."""

    name: str
    tagline: str = ""
    """A one-line description for the persona list. Never included in a prompt."""
    identity: str = ""
    about_user: str = ""
    style: str = ""
    facts: Mapping[str, str] = field(default_factory=dict)
    greeting: str = ""
    other_greetings: tuple[str, ...] = ()
    role_play: bool = False
    nickname: str = ""
    """Substituted for {{char}} instead of `name`."""
    personality: str = ""
    scenario: str = ""
    examples: str = ""
    """Example dialogues, each preceded by <START>."""
    system_prompt: str = ""
    """Replaces the default system prompt, which the {{original}} macro inserts."""
    last_instructions: str = ""
    """Appended after the history in every prompt."""
    character_note: str = ""
    """Inserted a few messages before the end of every prompt."""
    notes: str = ""
    """The card author's notes to the user. Never included in a prompt."""
    lore_depth: int = 2
    """The number of recent messages scanned for lore keys."""
    lore_tokens: int | None = None
    lore_chains: bool = False
    """Enables recursive scanning: activated lore may activate further entries."""
    avatar: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True)
class Persona:
    id: int
    profile: PersonaProfile
    mood: Mood | None
    """None means neutral."""

    @property
    def name(self) -> str:
        return self.profile.name


@dataclass(frozen=True, kw_only=True)
class ProfileRevision:
    """A previous value of one of the `VERSIONED_FIELDS`."""

    text: str
    replaced_at: datetime


@dataclass(frozen=True, kw_only=True)
class PersonaInsights:
    """Memories that a persona has formed about itself and the user, separate from its profile."""

    about_persona: tuple[Memory, ...]
    about_user: tuple[Memory, ...]
    """Only those with the highest importance."""
    about_user_count: int
    """The total number of memories about the user."""


class SecondaryKeyLogic(StrEnum):
    """How many of a lore entry's `second_keys` must match."""

    ANY = "any"
    NOT_ALL = "not all"
    NONE = "none"
    ALL = "all"


@dataclass(frozen=True, kw_only=True)
class LoreEntry:
    """Background text that is added to the prompt when one of `keys` matches."""

    content: str
    title: str = ""
    keys: tuple[str, ...] = ()
    """Words, or regular expressions written as /pattern/flags."""
    second_keys: tuple[str, ...] = ()
    needs: SecondaryKeyLogic = SecondaryKeyLogic.ANY
    enabled: bool = True
    constant: bool = False
    case_sensitive: bool = False
    whole_words: bool = True
    order: float = 100
    """Entries with lower values come first in the prompt."""
    priority: float = 100
    """Entries with lower values are dropped first when the token budget is exceeded."""
    chance: float = 100
    """The activation probability, in percent."""
    depth: int | None = None
    """Overrides the profile's `lore_depth`."""
    starts_chain: bool = True
    joins_chain: bool = True
    original: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """Card fields with no equivalent above, preserved for export."""


def split_lore_keys(line: str) -> tuple[str, ...]:
    """Split `line` at commas, except those inside a /pattern/."""
    keys = re.findall(r"/(?:\\.|[^/\\]){1,1000}/[a-z]*(?=\s*(?:,|$))|[^,，、\s][^,，、\n]*", line)
    return tuple(key.strip() for key in keys)


@dataclass(frozen=True, kw_only=True)
class CharacterCard:
    """A persona as stored in a character card file."""

    profile: PersonaProfile
    lore: tuple[LoreEntry, ...] = ()
    original: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """Card fields with no equivalent in `profile`, preserved for export."""


@dataclass(frozen=True, kw_only=True)
class Lorebook:
    """Lore entries from a standalone file."""

    name: str
    entries: tuple[LoreEntry, ...]


@dataclass(frozen=True, kw_only=True)
class CardImportResult:
    """The result of importing a character card or a lorebook."""

    persona_id: int
    summary: str
    is_new: bool
