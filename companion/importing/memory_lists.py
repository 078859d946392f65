"""Stores the memories that another app wrote as proposals in the review queue."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from hashlib import sha256

from sqlmodel import select

from companion.core.sentences import split_sentences
from companion.core.types.memories import Evidence, MemoryKind, MemoryOrigin, MemoryStatus, NewMemory
from companion.importing.batches import normalize_text
from companion.memory.policy import MemoryPolicy
from companion.memory.suppression.tombstones import load_tombstones
from companion.memory.writing.writer import store_memory
from companion.store.tables.sources import MEMORY_LIST_ORIGIN, SourceRow
from companion.store.transaction import Transaction

MAX_LIST_BYTES = 4 << 20
_ENTRIES_PER_LIST = 50
_MAX_ENTRY_CHARACTERS = 400
_LIST_MARKER = re.compile(r"^(?:[-*•–]\s+|\d{1,4}[.)]\s+)?(?:\[[^\]]{1,30}\][.:]?\s*(?:-\s+)?)?")
"""A bullet or number, then a bracketed date."""
_HEADING = re.compile(r"#+ .*|\*{1,2}[^*]+\*{1,2}:?|.{0,60}:|```\w*|\W*")
_FRONT_MATTER = re.compile(r"\A---\n.*?\n---\n", re.DOTALL)


@dataclass(frozen=True)
class MemoryList:
    """As many entries as are written in one transaction."""

    name: str
    entries: tuple[str, ...]


def parse_memory_lists(name: str, texts: Iterable[str]) -> list[MemoryList]:
    """Take each line of `texts` as an entry, except headings. A long paragraph is split into its sentences."""
    lines = (line.strip() for text in texts for line in _FRONT_MATTER.sub("", normalize_text(text)).splitlines())
    items = (_LIST_MARKER.sub("", line) for line in lines if not _HEADING.fullmatch(line))
    groups = (split_sentences(item) if len(item) > _MAX_ENTRY_CHARACTERS else [item] for item in items if item)
    entries = tuple(dict.fromkeys(entry for group in groups for entry in group))
    starts = range(0, len(entries), _ENTRIES_PER_LIST)
    return [MemoryList(name, entries[start : start + _ENTRIES_PER_LIST]) for start in starts]


def store_memory_list(
    tx: Transaction, memories: MemoryList, persona_id: int, import_id: int, policy: MemoryPolicy
) -> int:
    """Store the list as a document that its proposals cite, and return the number of new proposals."""
    text = "\n".join(memories.entries)
    digest = sha256(text.encode()).hexdigest()
    if tx.exec(select(SourceRow.id).filter_by(persona_id=persona_id, digest=digest)).first():
        return 0
    text = load_tombstones(tx).remove_erased_sentences(text)
    source = tx.insert(
        SourceRow(
            persona_id=persona_id,
            import_id=import_id,
            name=memories.name,
            origin=MEMORY_LIST_ORIGIN,
            text=text,
            digest=digest,
            changed_at=tx.now,
        )
    )
    pending_ids = set()
    for entry in filter(None, text.splitlines()):
        new = NewMemory(
            persona_id=persona_id,
            kind=MemoryKind.FACT,
            text=entry,
            origin=MemoryOrigin.EXTRACTED,
            said_at=tx.now,
            evidence=(Evidence(quote=entry, source_id=source.id),),
            import_id=import_id,
        )
        row = store_memory(tx, new, replace(policy, ask_first=True))
        if row and row.status is MemoryStatus.PENDING and row.import_id == import_id:
            pending_ids.add(row.id)
    return len(pending_ids)
