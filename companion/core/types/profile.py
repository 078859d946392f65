"""Value types for the user's profile ("About you") and timeline."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from companion.core.i18n import tr
from companion.core.types.memories import Memory, ProfileSection

SECTION_TITLES = {
    ProfileSection.IDENTITY: tr("Who I am"),
    ProfileSection.HOME: tr("Home"),
    ProfileSection.WORK: tr("Work and study"),
    ProfileSection.PEOPLE: tr("People and pets"),
    ProfileSection.HEALTH: tr("Health"),
    ProfileSection.LIKES: tr("Likes"),
    ProfileSection.GOALS: tr("Goals and values"),
    ProfileSection.CURRENT: tr("What is going on now"),
    ProfileSection.INSTRUCTIONS: tr("How I want to be talked to"),
}


@dataclass(frozen=True)
class SectionPage:
    section: ProfileSection
    memories: tuple[Memory, ...]
    """Sorted with the most defining first."""
    remaining_count: int
    """The number of the section's memories beyond the requested limit."""
    possible_changes: Mapping[int, str]
    """By memory id, the text of a later statement that may have ended the memory."""


@dataclass(frozen=True, kw_only=True)
class TimelineEntry:
    memory: Memory
    time: datetime
    """When it happened or is planned, or, if that is unknown, when it was first said."""
    previous_text: str
    """For a change, the text of the memory that it superseded."""
    message_id: int | None
    """The first message that the memory cites."""
