"""Redacts replies that were still streaming when a memory from the message that they answer was trashed."""

from collections.abc import Collection

from sqlmodel import select

from companion.memory.deletion.occurrences import find_responding_sentences
from companion.memory.suppression.redaction import redact_message
from companion.memory.text.similarity import get_term_set
from companion.store.sql import execute_sql, to_json_array
from companion.store.tables.memories import MemoryRow
from companion.store.tables.messages import MessageRow
from companion.store.transaction import Transaction, is_in

_REDACTED_EXCHANGES = """
    SELECT reply.id, said.id FROM json_each(?)
    CROSS JOIN message AS reply ON reply.id = value OR reply.parent_id = value
    CROSS JOIN message AS said ON said.id = reply.parent_id
    WHERE reply.role = 'persona' AND reply.delivery != 'streaming' AND coalesce(reply.hidden, said.hidden) IS NOT NULL
"""
_DELETE_PROMPT = "UPDATE trace SET words = json_remove(words, '$.prompt') WHERE message_id = ?"


def sync_reply_redactions(tx: Transaction, message_ids: Collection[int]) -> None:
    """Add or remove the redacted spans of finished replies. The undo log does not record these spans."""
    for reply_id, parent_id in set(execute_sql(tx, _REDACTED_EXCHANGES, to_json_array(message_ids))):
        reply, parent = tx.require_row(MessageRow, reply_id), tx.require_row(MessageRow, parent_id)
        memory_ids = {memory_id for *_, memory_id in (*(reply.hidden or ()), *(parent.hidden or ()))}
        for memory in tx.exec(select(MemoryRow).where(is_in(MemoryRow.id, memory_ids))).all():
            if not memory.retracted_at:
                reply.hidden = [span for span in reply.hidden or () if span[2] != memory.id] or None
            elif quotes := [parent.text[start:end] for start, end, owner in parent.hidden or () if owner == memory.id]:
                terms = get_term_set(" ".join([memory.text, *quotes]))
                redact_message(reply, find_responding_sentences(reply.text, terms, parent.redacted_text), memory.id)
                execute_sql(tx, _DELETE_PROMPT, reply_id)
