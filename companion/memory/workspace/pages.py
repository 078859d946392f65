"""Page queries: lines with their supporting statements, and search results."""

from collections import defaultdict
from collections.abc import Sequence

from sqlmodel import col, select

from companion.core.types.memories import Memory, MemoryKind, MemoryStatus
from companion.core.types.workspace import LineSupport, PageLine, SegmentMatch, WorkspaceResults
from companion.memory.policy import build_scope_filter
from companion.memory.topics.lines import hash_line
from companion.memory.topics.statements import extract_statements
from companion.memory.workspace.sources import list_documents
from companion.store.tables.memories import MemoryRow
from companion.store.tables.sources import LineSupportRow, SourceRow
from companion.store.transaction import Snapshot, is_in


def list_page_lines(db: Snapshot, page_id: int) -> list[PageLine]:
    page = db.require_row(MemoryRow, page_id)
    query = select(LineSupportRow).where(LineSupportRow.page_id == page_id).order_by(col(LineSupportRow.id))
    rows = db.exec(query).all()
    basis_query = select(MemoryRow.id, MemoryRow.text).where(is_in(MemoryRow.id, [row.basis_id or 0 for row in rows]))
    texts = dict(db.exec(basis_query).all())
    sources = db.exec(select(SourceRow).where(is_in(SourceRow.id, [row.source_id or 0 for row in rows]))).all()
    quotes = {
        (source.id, statement.support): LineSupport(quote=statement.text, source_id=source.id, source_name=source.name)
        for source in sources
        for statement in extract_statements(source)
    }
    supports = defaultdict(list)
    for row in rows:
        if row.basis_id:
            supports[row.line].append(LineSupport(quote=texts[row.basis_id], memory_id=row.basis_id))
        elif row.source_id:
            supports[row.line].append(quotes[row.source_id, row.support])
    return [PageLine(line, tuple(supports[hash_line(line)])) for line in page.text.splitlines()]


def list_source_pages(db: Snapshot, source_id: int) -> list[Memory]:
    is_linked = col(MemoryRow.id).in_(select(LineSupportRow.page_id).where(LineSupportRow.source_id == source_id))
    rows = db.exec(select(MemoryRow).where(is_linked, MemoryRow.status == MemoryStatus.LIVE))
    return [row.to_value(Memory) for row in rows]


def group_search_results(db: Snapshot, persona_id: int, segments: Sequence[SegmentMatch]) -> WorkspaceResults:
    page_ids = list(dict.fromkeys(segment.memory_id for segment in segments if segment.memory_id))
    source_ids = list(dict.fromkeys(segment.source_id for segment in segments if segment.source_id))
    is_page = is_in(MemoryRow.kind, [MemoryKind.TOPIC, MemoryKind.SKILL])
    query = select(MemoryRow).where(is_in(MemoryRow.id, page_ids), is_page, build_scope_filter(persona_id))
    pages = sorted((row.to_value(Memory) for row in db.exec(query)), key=lambda page: page_ids.index(page.id))
    documents = list_documents(db, persona_id, is_in(SourceRow.id, source_ids))
    documents.sort(key=lambda document: source_ids.index(document.id))
    return WorkspaceResults(segments=tuple(segments), pages=tuple(pages), documents=tuple(documents))
