"""Display labels and card entries for memories, entities and documents."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from PySide6.QtCore import QLocale

from companion.core.clock import Clock
from companion.core.i18n import tr, trn
from companion.core.text import truncate_text
from companion.core.types.browsing import MemoryListItem
from companion.core.types.entities import Entity
from companion.core.types.memories import (
    COMMITMENT_KINDS,
    PAGE_KINDS,
    TRASH_LIFETIME,
    CommitmentOutcome,
    EntityKind,
    Memory,
    MemoryKind,
    MemoryOrigin,
    MemoryStatus,
    MemorySubject,
    Tier,
)
from companion.core.types.workspace import SourceDocument, SourceTrack, WorkspaceDirectory
from ui.memory.card_delegate import CardEntry
from ui.widgets.formatting import format_date, format_day, format_duration, format_number

MAX_TITLE_LENGTH = 240
KIND_LABELS = {
    MemoryKind.FACT: tr("Fact"),
    MemoryKind.EVENT: tr("Event"),
    MemoryKind.NOTE: tr("Note"),
    MemoryKind.SUMMARY: tr("Summary"),
    MemoryKind.THOUGHT: tr("Thought"),
    MemoryKind.PROMISE: tr("Promise"),
    MemoryKind.EXPECTATION: tr("Expectation"),
    MemoryKind.TOPIC: tr("Topic"),
    MemoryKind.SKILL: tr("Skill"),
}
TIER_LABELS = {Tier.HOT: tr("Hot"), Tier.WARM: tr("Warm"), Tier.COLD: tr("Cold")}
TIER_DESCRIPTIONS = {
    Tier.HOT: tr("In every prompt"),
    Tier.WARM: tr("Recalled when relevant"),
    Tier.COLD: tr("Recalled on a strong match"),
}
ENTITY_KIND_LABELS = {
    EntityKind.PERSON: tr("Person"),
    EntityKind.PET: tr("Pet"),
    EntityKind.PLACE: tr("Place"),
    EntityKind.ORGANISATION: tr("Organisation"),
}
TRACK_LABELS = {
    SourceTrack.WORKSPACE: tr("Documents"),
    SourceTrack.CHAT: tr("Chat files"),
    SourceTrack.MEMORY: tr("Topic pages"),
    SourceTrack.SKILL: tr("Skills"),
}


def join_details(*parts: object) -> str:
    return " · ".join(str(part) for part in parts if part)


def format_title(memory: Memory, length: int = MAX_TITLE_LENGTH) -> str:
    return truncate_text(memory.title or memory.text, length)


def get_entity_names(entities: Iterable[Entity]) -> dict[int, str]:
    return {item.id: item.name for item in sorted(entities, key=lambda item: item.name.casefold())}


def format_memory_count(count: int) -> str:
    return trn("{count} memory", "{count} memories", count).format(count=format_number(count))


def format_expiry(memory: Memory, clock: Clock) -> str:
    if memory.expires_at is None:
        return ""
    return tr("Fades in {time}").format(time=format_duration(memory.expires_at - clock.now()))


def build_memory_entry(item: MemoryListItem, clock: Clock, timeline: bool) -> CardEntry:
    memory = item.memory
    is_live = memory.status is MemoryStatus.LIVE
    replaces_text = trn("replaces {count} older memory", "replaces {count} older memories", item.superseded_count)
    basis_text = tr("drawn from {memories}").format(memories=format_memory_count(item.evidence_count))
    detail = join_details(
        KIND_LABELS[memory.kind],
        _format_timing(memory, clock),
        memory.kind in PAGE_KINDS and _format_line_count(memory.text),
        memory.origin is MemoryOrigin.REFLECTED and item.evidence_count and basis_text,
        item.would_replace and tr("would replace “{text}”").format(text=truncate_text(item.would_replace, 80)),
        item.superseded_count and replaces_text.format(count=item.superseded_count),
        memory.persona_id is None and tr("shared"),
        memory.subject is MemorySubject.STORY and tr("role-play"),
        ", ".join(entity.name for entity in item.entities),
    )
    return CardEntry(
        (Memory, memory.id),
        memory,
        format_title(memory),
        detail,
        tier=memory.tier if is_live else "",
        tag=(tr("Pinned") if memory.pin else TIER_LABELS[memory.tier]) if is_live else "",
        group=_format_period(memory.retracted_at or memory.said_at, clock) if timeline else tr("Best matches first"),
    )


def build_entity_entry(entity: Entity) -> CardEntry:
    memory_count = format_memory_count(entity.memory_count)
    detail = join_details(ENTITY_KIND_LABELS[entity.kind], memory_count, ", ".join(entity.aliases))
    group = tr("The same, or different?") if entity.maybe_same_as else tr("People and places")
    return CardEntry((Entity, entity.id), entity, entity.name, detail, dot=False, group=group)


def build_directory_entry(directory: WorkspaceDirectory) -> CardEntry:
    files = trn("{count} file", "{count} files", directory.files).format(count=format_number(directory.files))
    state = tr("Watched") if directory.watched else tr("Imported once")
    detail = join_details(state, files, directory.persona_id is None and tr("shared"), directory.path)
    tag = tr("Can't be reached") if directory.problem else ""
    key = WorkspaceDirectory, directory.id
    return CardEntry(key, directory, directory.path.name, detail, dot=False, tag=tag, group=tr("Folders"))


def build_document_entry(document: SourceDocument, clock: Clock) -> CardEntry:
    track_labels = {SourceTrack.CHAT: tr("Feeds topic pages"), SourceTrack.SKILL: tr("Feeds skills")}
    track_label = track_labels.get(document.track or SourceTrack.WORKSPACE, tr("Document"))
    detail = join_details(track_label, format_day(document.changed_at, clock))
    tag = tr("Can't be read") if document.problem else tr("Waiting") if document.waiting else ""
    if document.skip_reason:
        detail, tag = document.skip_reason.description, tr("Skipped")
    key = SourceDocument, document.id
    return CardEntry(key, document, document.name, detail, dot=False, tag=tag, group=tr("Documents"))


def _format_line_count(page: str) -> str:
    line_count = sum(bool(line.strip()) and not line.startswith("#") for line in page.splitlines())
    return trn("{count} line", "{count} lines", line_count).format(count=line_count)


def _format_timing(memory: Memory, clock: Clock) -> str:
    if memory.status is MemoryStatus.RETRACTED and memory.retracted_at:
        return tr("Deleted in {time}").format(time=format_duration(memory.retracted_at + TRASH_LIFETIME - clock.now()))
    if memory.outcome in (CommitmentOutcome.DONE, CommitmentOutcome.LAPSED):
        return tr("Done") if memory.outcome is CommitmentOutcome.DONE else tr("Lapsed")
    if memory.kind in COMMITMENT_KINDS and memory.starts_at:
        return tr("Due {day}").format(day=format_day(memory.starts_at, clock))
    creation_day = format_day(memory.said_at, clock)
    if (
        memory.kind is not MemoryKind.EVENT
        or not memory.starts_at
        or format_day(memory.starts_at, clock) == creation_day
    ):
        return format_expiry(memory, clock) or creation_day
    # The list is sorted by `said_at`, so an event's `starts_at` needs a label to avoid looking unsorted.
    return join_details(creation_day, tr("dated {date}").format(date=format_date(memory.starts_at, clock)))


def _format_period(time: datetime, clock: Clock) -> str:
    date, today = (value.astimezone(clock.get_timezone()).date() for value in (time, clock.now()))
    if date >= today:
        return tr("Today")
    if today - date < timedelta(days=7):
        return tr("Past week")
    month = QLocale().standaloneMonthName(date.month)
    return month if date.year == today.year else tr("{month} {year}").format(month=month, year=date.year)
