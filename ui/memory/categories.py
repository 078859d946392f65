"""The memory browser's category tabs and the queries that list their entries."""

from dataclasses import replace
from typing import NamedTuple

from companion.core.i18n import tr
from companion.core.text import truncate_text
from companion.core.types.browsing import MemoryFilter, MemoryListItem
from companion.core.types.entities import Entity
from companion.core.types.memories import COMMITMENT_KINDS, DIGEST_KINDS, MemoryKind, MemoryStatus
from companion.core.types.workspace import SegmentMatch, SourceTrack
from ui.context import UiContext
from ui.memory import formatting
from ui.memory.card_delegate import CardEntry
from ui.memory.formatting import MAX_TITLE_LENGTH, build_document_entry, build_memory_entry, format_title

MAX_SEARCH_RESULTS = 12


class PassageResult(NamedTuple):
    segment: SegmentMatch
    owner: str
    """The name of the page or document that contains `segment`."""


class BrowserCategory(NamedTuple):
    title: str
    hint: str
    """The placeholder text shown when the category is empty."""
    kinds: tuple[MemoryKind, ...] = ()


ALL = BrowserCategory(
    tr("All"), tr("What you tell {name} about yourself is noted here, with the words that it came from.")
)
ENTITIES = BrowserCategory(tr("People"), tr("The people, pets and places that you mention gather here."))
DOCUMENTS = BrowserCategory(tr("Documents"), tr("Watch a folder or import a document, and {name} can draw on it."))
CATEGORIES = (
    ALL,
    BrowserCategory(tr("Facts"), tr("Things that hold, such as where you live."), (MemoryKind.FACT,)),
    BrowserCategory(tr("Events"), tr("Things that happened or are planned."), (MemoryKind.EVENT,)),
    BrowserCategory(tr("Notes"), tr("Things that pass, such as a cold."), (MemoryKind.NOTE,)),
    BrowserCategory(tr("Thoughts"), tr("After a talk, {name} sums it up and thinks it over."), DIGEST_KINDS[::-1]),
    BrowserCategory(tr("Promises"), tr("What {name} said they would do, or expects to hear about."), COMMITMENT_KINDS),
    ENTITIES,
    BrowserCategory(tr("Topics"), tr("Pages that gather what is known about a subject."), (MemoryKind.TOPIC,)),
    BrowserCategory(tr("Skills"), tr("Pages that tell {name} how to do something."), (MemoryKind.SKILL,)),
    DOCUMENTS,
)
STATUS_NOTES = {
    MemoryStatus.PENDING: tr("Nothing here is added or replaced until you accept it."),
    MemoryStatus.SUPERSEDED: tr("No longer true, or set aside as not worth keeping. Kept as history."),
    MemoryStatus.RETRACTED: tr("Never recalled, and deleted after 30 days."),
}


async def fetch_memories(context: UiContext, criteria: MemoryFilter, offset: int, limit: int) -> list[CardEntry]:
    page = await context.app.memories.get_page(context.persona.id, criteria, offset, limit)
    is_ranked = bool(criteria.text) and criteria.status is MemoryStatus.LIVE
    return [build_memory_entry(item, context.app.clock, timeline=not is_ranked) for item in page]


async def fetch_entities(context: UiContext, text: str, offset: int, limit: int) -> list[CardEntry]:
    def is_match(entity: Entity) -> bool:
        searched_text = " ".join((entity.name, *entity.aliases, entity.description)).casefold()
        return all(word in searched_text for word in text.casefold().split())

    entities = filter(is_match, await context.app.entities.list_entities(context.persona.id))
    sorted_entities = sorted(entities, key=lambda entity: not entity.maybe_same_as)
    return [formatting.build_entity_entry(entity) for entity in sorted_entities[offset : offset + limit]]


async def fetch_documents(
    context: UiContext, text: str, track: SourceTrack | None, offset: int, limit: int
) -> list[CardEntry]:
    workspace, persona_id, clock = context.app.workspace, context.persona.id, context.app.clock
    documents = [item for item in await workspace.list_documents(persona_id) if track in (None, item.track)]
    if not text:
        directories = [formatting.build_directory_entry(item) for item in await workspace.list_directories(persona_id)]
        page = documents[max(0, offset - len(directories)) : max(0, offset + limit - len(directories))]
        return directories[offset : offset + limit] + [build_document_entry(item, clock) for item in page]
    results = await workspace.search_sources(persona_id, text, [track] if track else None, MAX_SEARCH_RESULTS)
    name_matches = [item for item in documents if text.casefold() in item.name.casefold()][:MAX_SEARCH_RESULTS]
    files = {item.id: item.name for item in results.documents}
    pages = {item.id: format_title(item) for item in results.pages}

    def build_passage_entry(item: SegmentMatch) -> CardEntry:
        owner = files.get(item.source_id or 0) or pages.get(item.memory_id or 0, "")
        title = truncate_text(item.text, MAX_TITLE_LENGTH)
        value = PassageResult(item, owner)
        return CardEntry((PassageResult, item), value, title, owner, dot=False, group=tr("Passages"))

    page_entries = (build_memory_entry(MemoryListItem(memory=item), clock, False) for item in results.pages)
    return [
        *map(build_passage_entry, results.segments),
        *(replace(entry, group=tr("Pages")) for entry in page_entries),
        *(build_document_entry(item, clock) for item in dict.fromkeys((*results.documents, *name_matches))),
    ][offset : offset + limit]
