"""Moves messages that are about to be removed to another imported chat that shares them, such as a branch."""

from collections import defaultdict
from collections.abc import Collection

from sqlmodel import col, select

from companion.core.text import estimate_tokens
from companion.store.tables.imports import FingerprintRow
from companion.store.tables.messages import MessageRow, SessionRow
from companion.store.transaction import Transaction, is_in


def transfer_shared_messages(tx: Transaction, message_ids: Collection[int], filters: dict[str, int]) -> set[int]:
    """Move each of `message_ids` that has a fingerprint outside `filters` to that chat, and return the moved ids."""
    query = select(FingerprintRow).where(
        is_in(FingerprintRow.message_id, message_ids),
        *(getattr(FingerprintRow, name) != value for name, value in filters.items()),
    )
    owners = {row.message_id: row for row in tx.exec(query.order_by(col(FingerprintRow.chat_id).desc()))}
    groups: defaultdict[tuple[int, int], list[MessageRow]] = defaultdict(list)
    for message in tx.exec(select(MessageRow).where(is_in(MessageRow.id, filter(None, owners)))).all():
        groups[message.session_id, owners[message.id].chat_id].append(message)
    for (session_id, chat_id), messages in groups.items():
        session = _copy_session(tx, tx.require_row(SessionRow, session_id), chat_id, messages)
        for message in messages:
            message.session_id, message.chat_id, message.import_id = session.id, chat_id, owners[message.id].import_id
    tx.flush()
    return {message.id for messages in groups.values() for message in messages}


def _copy_session(tx: Transaction, source: SessionRow, chat_id: int, messages: list[MessageRow]) -> SessionRow:
    """Create a session in `chat_id` for `messages`, with the consolidation progress of `source`."""
    return tx.insert(
        SessionRow(
            persona_id=source.persona_id,
            chat_id=chat_id,
            state=source.state,
            consolidated_through=source.consolidated_through,
            started_at=min(message.time for message in messages),
            last_at=max(message.time for message in messages),
            messages=len(messages),
            tokens=sum(estimate_tokens(message.text) for message in messages),
        )
    )
