"""Deletes an import or an imported chat in batches, with the memories that depend on its messages."""

from collections import Counter

from sqlalchemy import exists, func, or_
from sqlmodel import col, delete, select

from companion.core.events import Progress, ProgressCallback
from companion.core.i18n import tr
from companion.core.text import estimate_tokens
from companion.core.types.messages import Role
from companion.importing.shared_messages import transfer_shared_messages
from companion.memory.deletion.trash import clear_trace_text
from companion.persona import removal, repository
from companion.store.database import Database
from companion.store.message_tree import delete_messages
from companion.store.tables.imports import ChatRow, FingerprintRow, ImportRow
from companion.store.tables.memories import MemoryRow
from companion.store.tables.messages import MessageRow, SessionRow
from companion.store.tables.personas import LoreRow, PersonaRow
from companion.store.tables.sources import SourceRow
from companion.store.transaction import Transaction, is_in

REMOVAL_BATCH_SIZE = 250


async def remove_import(db: Database, import_id: int, on_progress: ProgressCallback) -> None:
    await db.write(_mark_unfinished, import_id)
    await _remove_messages(db, {"import_id": import_id}, on_progress)
    await db.write(_remove_import_record, import_id)
    await db.write(clear_trace_text)


async def remove_chat(db: Database, chat_id: int, on_progress: ProgressCallback) -> None:
    await _remove_messages(db, {"chat_id": chat_id}, on_progress)
    await db.write(lambda tx: tx.exec(delete(ChatRow).filter_by(id=chat_id)))
    await db.write(clear_trace_text)


async def _remove_messages(db: Database, filters: dict[str, int], on_progress: ProgressCallback) -> None:
    count_query = select(func.count(col(MessageRow.id))).filter_by(**filters)
    total = await db.read(lambda snapshot: snapshot.exec(count_query).one())
    removed_count = 0
    while count := await db.write(_remove_batch, filters):
        removed_count += count
        on_progress(Progress(tr("Removing messages"), min(removed_count, total), total))


def _mark_unfinished(tx: Transaction, import_id: int) -> None:
    row = tx.require_row(ImportRow, import_id)
    row.finished_at = row.request = None


def _remove_batch(tx: Transaction, filters: dict[str, int]) -> int:
    """Delete a batch of messages with their fingerprints, so that a re-import repairs a partial removal."""
    message_query = select(MessageRow.id, MessageRow.session_id, MessageRow.text).filter_by(**filters)
    messages = tx.exec(message_query.order_by(col(MessageRow.id).desc()).limit(REMOVAL_BATCH_SIZE)).all()
    fingerprint_query = select(FingerprintRow.id, FingerprintRow.chat_id).filter_by(**filters)
    fingerprint_query = fingerprint_query.order_by(col(FingerprintRow.id).desc()).limit(REMOVAL_BATCH_SIZE)
    fingerprints = dict(tx.exec(fingerprint_query).all())
    message_ids = {message_id for message_id, _, _ in messages}
    delete_messages(tx, message_ids - transfer_shared_messages(tx, message_ids, filters))
    tx.exec(delete(FingerprintRow).where(is_in(FingerprintRow.id, fingerprints)))

    counts = Counter(session_id for _, session_id, _ in messages)
    is_empty = ~exists().where(col(MessageRow.session_id) == SessionRow.id)
    tx.exec(delete(SessionRow).where(is_in(SessionRow.id, counts), is_empty))
    for session in tx.exec(select(SessionRow).where(is_in(SessionRow.id, counts))).all():
        session.messages -= counts[session.id]
        session.tokens -= sum(estimate_tokens(text) for _, session_id, text in messages if session_id == session.id)
        session.last_at = tx.exec(select(func.max(MessageRow.time)).filter_by(session_id=session.id)).one()
    no_fingerprints = ~exists().where(col(FingerprintRow.chat_id) == ChatRow.id)
    no_messages = ~exists().where(col(MessageRow.chat_id) == ChatRow.id)
    tx.exec(delete(ChatRow).where(is_in(ChatRow.id, set(fingerprints.values())), no_fingerprints, no_messages))
    return max(len(messages), len(fingerprints))


def _remove_import_record(tx: Transaction, import_id: int) -> None:
    """Delete the import's row, lore and personas, except personas that the user has since used."""
    row = tx.require_row(ImportRow, import_id)
    tx.exec(delete(LoreRow).where(is_in(LoreRow.id, row.made_lore)))
    has_messages = exists().where(col(MessageRow.persona_id) == PersonaRow.id, col(MessageRow.role) == Role.USER)
    has_memories = exists().where(col(MemoryRow.persona_id) == PersonaRow.id, col(MemoryRow.by_user))
    has_content = [exists().where(col(table.persona_id) == PersonaRow.id) for table in (ChatRow, SourceRow)]
    is_used = or_(has_messages, has_memories, *has_content)
    unused_personas = repository.select_personas().where(is_in(PersonaRow.id, row.made_personas), ~is_used)
    tx.delete(row)
    for persona in tx.exec(unused_personas).all():
        removal.soft_delete_persona(tx, persona.id)
