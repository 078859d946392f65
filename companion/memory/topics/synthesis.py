"""Routes statements to pages, restates them as lines, and inserts those. Existing lines are never rewritten."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import PurePosixPath

from sqlmodel import col, select

from companion.core.i18n import tr
from companion.core.ports import StructuredClient
from companion.core.text import truncate_text
from companion.core.types.memories import MAX_MEMORY_CHARACTERS, MemoryKind, MemoryStatus
from companion.memory.grounding.restatement import restate_statements
from companion.memory.grounding.schemas import TokenBudget, format_block, split_into_chunks, take_within_budget
from companion.memory.supersession import set_memory_text
from companion.memory.text.similarity import compute_digest
from companion.memory.text.tokens import extract_content_words
from companion.memory.topics.lines import hash_line
from companion.memory.topics.routing import INSTRUCTIONS, MAX_STATEMENTS, PageAssignment, route_statements
from companion.memory.topics.statements import PageStatement, extract_statements
from companion.memory.writing.writer import create_page
from companion.store.database import Database
from companion.store.tables.memories import MemoryRow
from companion.store.tables.sources import LineSupportRow, SourceRow
from companion.store.transaction import Snapshot, Transaction

TASK = "Write one line for the page from each statement. If the page already says it, give that line exactly."


@dataclass(frozen=True)
class PageScope:
    """Identifies the pages of one `kind` owned by `persona_id` (None for shared pages)."""

    persona_id: int | None
    kind: MemoryKind


@dataclass(frozen=True)
class _PageDraft:
    title: str
    description: str
    lines: dict[PageStatement, str]


async def synthesize_pages(
    db: Database, client: StructuredClient, scope: PageScope, statements: Sequence[PageStatement]
) -> list[int]:
    """Add the leading `statements` that fit the model's context to pages, and return the changed pages' ids."""
    budget = TokenBudget.from_context_size(await client.get_context_size(), INSTRUCTIONS[scope.kind])
    token_limit = budget.input_tokens // 2
    batch = next(split_into_chunks(statements, lambda item: item.text, token_limit, MAX_STATEMENTS))
    inputs = take_within_budget(batch, lambda item: item.text, token_limit)
    pages, default_title, linked_title = await db.read(_load_routing_context, scope, batch[0].source_id)
    limits = token_limit, budget.output_tokens
    assignments = await route_statements(client, scope.kind, inputs, pages, default_title, limits) if inputs else {}
    if scope.kind is MemoryKind.SKILL:
        assignments = _merge_assignments(assignments, batch, linked_title or next(iter(assignments), default_title))

    async def draft_page(title: str, page: PageAssignment) -> _PageDraft:
        prose = [item for item in page.statements if not item.verbatim]
        terms = extract_content_words(" ".join(item.text for item in prose))
        lines = sorted(pages.get(title, "").splitlines(), key=lambda line: -len(terms & extract_content_words(line)))
        context = format_block("page", [title, *take_within_budget(lines[:MAX_STATEMENTS], str, token_limit)])
        texts = [item.text for item in prose]
        rewrites = (
            await restate_statements(client, "pages", TASK, context, texts, budget.output_tokens) if texts else {}
        )
        bullets = {item: _format_bullet(rewrites.get(i, item.text), item.dated) for i, item in enumerate(prose)}
        return _PageDraft(title, page.description, {item: bullets.get(item, item.text) for item in page.statements})

    tasks = [asyncio.ensure_future(draft_page(title, page)) for title, page in assignments.items() if page.statements]
    try:
        drafts = await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
    return await db.write(_save_drafts, scope, batch, drafts)


def _format_bullet(text: str, date_text: str) -> str:
    return f"- {text.removeprefix('- ')}" + (f" ({date_text})" if date_text else "")


def _merge_assignments(
    assignments: dict[str, PageAssignment], batch: Sequence[PageStatement], title: str
) -> dict[str, PageAssignment]:
    """Assign `batch` to the one page `title`. If the model selected nothing, keep everything so no step is lost."""
    selection = {item for page in assignments.values() for item in page.statements}
    description = next((page.description for page in assignments.values()), "")
    statements = [item for item in batch if item.verbatim or item in selection or not selection]
    return {title: PageAssignment(description, statements)}


def _list_pages(db: Snapshot, scope: PageScope) -> Sequence[MemoryRow]:
    query = select(MemoryRow).where(MemoryRow.persona_id == scope.persona_id, MemoryRow.kind == scope.kind)
    return db.exec(query.where(MemoryRow.status == MemoryStatus.LIVE)).all()


def _load_routing_context(
    db: Snapshot, scope: PageScope, source_id: int | None
) -> tuple[dict[str, str], str, str | None]:
    """Return page texts by title, the default title, and the title of a page already linked to `source_id`."""
    pages = _list_pages(db, scope)
    source = db.get(SourceRow, source_id) if source_id else None
    query = select(LineSupportRow.page_id).where(LineSupportRow.source_id == source_id)
    linked_ids = set(db.exec(query)) if source else set()
    path = PurePosixPath(source.name if source else tr("Other things"))
    default_title = path.parent.name if path.stem.casefold() in ("skill", "readme", "index") else path.stem
    linked_title = next((page.title for page in pages if page.id in linked_ids), None)
    return {page.title: page.text for page in pages}, truncate_text(default_title, 60), linked_title


def _save_drafts(
    tx: Transaction, scope: PageScope, batch: Sequence[PageStatement], drafts: Sequence[_PageDraft]
) -> list[int]:
    source = tx.get(SourceRow, batch[0].source_id) if batch[0].source_id else None
    order = [item.support for item in extract_statements(source)] if source else []
    valid_items = [item for item in batch if item.support in order or _is_basis_current(tx, item)]
    page_ids = []
    for draft in drafts:
        if lines := {item: " ".join(line.splitlines()) for item, line in draft.lines.items() if item in valid_items}:
            page = _get_or_create_page(tx, scope, draft.title, sum(map(len, lines.values())))
            _insert_lines(tx, page, draft.description, lines, order if scope.kind is MemoryKind.SKILL else [])
            page_ids.append(page.id)
    drafted_items = {item for draft in drafts for item in draft.lines}
    tx.add_all(build_support_row(item) for item in valid_items if item not in drafted_items)
    return page_ids


def _is_basis_current(db: Snapshot, statement: PageStatement) -> bool:
    basis = db.get(MemoryRow, statement.basis_id) if statement.basis_id else None
    return basis is not None and basis.status is MemoryStatus.LIVE and compute_digest(basis.text) == statement.support


def build_support_row(statement: PageStatement, page_id: int | None = None, line: str = "") -> LineSupportRow:
    return LineSupportRow(
        page_id=page_id,
        line=line and hash_line(line),
        basis_id=statement.basis_id,
        source_id=statement.source_id,
        support=statement.support,
    )


def _get_or_create_page(tx: Transaction, scope: PageScope, title: str, added_length: int) -> MemoryRow:
    """Return the page `title`, or a numbered continuation if it is user-edited or can't fit `added_length`."""
    pages = {page.title: page for page in _list_pages(tx, scope)}
    for number in count(1):
        name = title if number == 1 else f"{title} ({number})"
        if (page := pages.get(name)) is None:
            break
        if not page.by_user and len(page.text) + added_length < MAX_MEMORY_CHARACTERS:
            return page
    return create_page(tx, scope.persona_id, scope.kind, name)


def _insert_lines(
    tx: Transaction, page: MemoryRow, description: str, new_lines: dict[PageStatement, str], order: list[str]
) -> None:
    """Add `new_lines` to `page`: in source order if `order` lists the source's digests, otherwise at the end."""
    lines = page.text.splitlines()
    if description and not lines and page.kind is MemoryKind.SKILL:
        lines = [description, ""]
        best_match = max(
            new_lines, key=lambda item: len(extract_content_words(item.text) & extract_content_words(description))
        )
        tx.add(build_support_row(best_match, page.id, description))
    query = select(LineSupportRow.line, LineSupportRow.support).where(LineSupportRow.page_id == page.id)
    rank = {support: i for i, support in enumerate(order)}
    ranks = {key: rank[support] for key, support in tx.exec(query.order_by(col(LineSupportRow.id))) if support in rank}
    body_start = 2 if lines[1:2] == [""] else 0
    for statement, line in new_lines.items():
        if order:
            source_index = rank[statement.support]
            indices = (i for i in range(body_start, len(lines)) if ranks.get(hash_line(lines[i]), -1) > source_index)
            lines.insert(next(indices, len(lines)), line)
            ranks.setdefault(hash_line(line), source_index)
        elif line not in lines:
            lines.append(line)
        tx.add(build_support_row(statement, page.id, line))
    set_memory_text(page, "\n".join(lines))
    page.said_at = page.changed_at = tx.now
