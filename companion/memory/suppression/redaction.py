"""Redacted spans, which exclude a trashed memory's text from recall and prompts. They store no text."""

from collections.abc import Collection, Iterable, Mapping

from sqlmodel import col, select

from companion.memory.suppression.tombstones import remove_sentences
from companion.memory.text.similarity import compute_fingerprint
from companion.store.tables.messages import MessageRow
from companion.store.tables.sources import SourceRow
from companion.store.transaction import Snapshot, Transaction

MANUAL_REDACTION = 0
"""Used instead of a memory id when the user redacts a message directly."""


def get_visible_source_text(text: str, redactions: Mapping[str, int] | None) -> str:
    """Return `text` without the sentences whose fingerprints are in `redactions`."""
    return remove_sentences(text, lambda sentence: compute_fingerprint(sentence) in redactions) if redactions else text


def redact_message(message: MessageRow, spans: Iterable[tuple[int, int]], memory_id: int) -> None:
    redactions = {*map(tuple, message.hidden or ()), *((start, end, memory_id) for start, end in spans)}
    message.hidden = sorted(map(list, redactions)) or None


def redact_source(source: SourceRow, sentences: Iterable[str], memory_id: int) -> None:
    """Redact `sentences` by fingerprint, because a sync can change their offsets."""
    source.hidden = {compute_fingerprint(sentence): memory_id for sentence in sentences} | (source.hidden or {}) or None


def find_redacted_messages(db: Snapshot, memory_ids: Collection[int]) -> list[MessageRow]:
    messages = db.exec(select(MessageRow).where(col(MessageRow.hidden).is_not(None)))
    return [message for message in messages if any(memory_id in memory_ids for *_, memory_id in message.hidden or ())]


def remove_redactions(tx: Transaction, memory_ids: Collection[int]) -> None:
    for message in find_redacted_messages(tx, memory_ids):
        message.hidden = [span for span in message.hidden or () if span[2] not in memory_ids] or None
    for source in tx.exec(select(SourceRow).where(col(SourceRow.hidden).is_not(None))):
        source.hidden = {
            digest: owner for digest, owner in (source.hidden or {}).items() if owner not in memory_ids
        } or None
