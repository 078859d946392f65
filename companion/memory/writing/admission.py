"""Validates a new memory before it is stored and computes its column values."""

from collections.abc import Sequence
from typing import Any

from sqlmodel import col, select

from companion.core.text import estimate_tokens, sanitize_text
from companion.core.types.memories import (
    COMMITMENT_KINDS,
    DURABLE_LIFETIME,
    STATEMENT_KINDS,
    CommitmentOutcome,
    Evidence,
    MemoryKind,
    MemoryOrigin,
    MemoryStatus,
    MemorySubject,
    NewMemory,
    SectionSource,
    get_note_lifetime,
)
from companion.core.types.messages import Role
from companion.memory.suppression.blocklist import MemoryBlocklist
from companion.memory.suppression.redaction import get_visible_source_text
from companion.memory.text.similarity import compute_fingerprint
from companion.store.tables.memories import MemoryRow
from companion.store.tables.messages import MessageRow
from companion.store.tables.personas import PersonaRow
from companion.store.tables.sources import SourceRow
from companion.store.transaction import IDS_SUBQUERY, Snapshot

SAFETY_IMPORTANCE = 8
_SELECT_MESSAGES = select(MessageRow).where(col(MessageRow.id).in_(IDS_SUBQUERY))
_SELECT_ROLE_PLAY_IDS = select(PersonaRow.id).where(PersonaRow.role_play)


class AdmissionValidator:
    """Validates a batch of new memories, loading their cited messages and the blocklist once."""

    def __init__(self, db: Snapshot, new_memories: Sequence[NewMemory]) -> None:
        self._db = db
        message_ids = {evidence.message_id for new in new_memories for evidence in new.evidence if evidence.message_id}
        self._messages = {row.id: row for row in db.exec(_SELECT_MESSAGES, params={"ids": list(message_ids)})}
        self._role_play_ids = set(db.exec(_SELECT_ROLE_PLAY_IDS))
        self._blocklist = MemoryBlocklist(db, new_memories)

    def validate_memory(self, new: NewMemory) -> dict[str, Any] | None:
        """Return the `MemoryRow` column values for `new`, or None if it is rejected."""
        columns = self._build_columns(new)
        if columns["by_user"]:
            return columns
        lifetime = get_note_lifetime(new.transient, columns["lifetime"])
        if new.kind is MemoryKind.NOTE and lifetime is not None and new.said_at + lifetime <= self._db.now:
            return None
        is_valid = self._has_valid_evidence(new, columns["subject"]) and not self._blocklist.is_blocked(new)
        return columns if is_valid else None

    def is_imported(self, new: NewMemory) -> bool:
        if new.import_id:
            return True
        if messages := [self._messages[evidence.message_id] for evidence in new.evidence if evidence.message_id]:
            return all(message.chat_id or message.import_id for message in messages)
        return any(evidence.source_id for evidence in new.evidence)

    def _build_columns(self, new: NewMemory) -> dict[str, Any]:
        text, title = sanitize_text(new.text).strip(), sanitize_text(new.title).strip()
        by_user = new.origin is MemoryOrigin.USER
        columns = {name: value for name, value in vars(new).items() if name not in ("evidence", "joint")} | {
            "text": text,
            "title": title,
            "fingerprint": compute_fingerprint(text),
            "tokens": estimate_tokens(title) + estimate_tokens(text),
            "by_user": by_user,
            "messages": len({evidence.message_id for evidence in new.evidence}) if new.joint else 0,
            "importance": min(10, max(new.importance, SAFETY_IMPORTANCE if new.safety else 1)),
            "impact": min(10, max(new.impact, -10)),
            "outcome": CommitmentOutcome.OPEN if new.kind in COMMITMENT_KINDS else None,
            "section_source": new.section and (SectionSource.USER if by_user else SectionSource.MODEL),
            "changed_at": self._db.now,
            "moved_at": self._db.now,
        }
        if not by_user and new.kind is MemoryKind.NOTE and new.lifetime is None and not new.transient:
            columns["lifetime"] = DURABLE_LIFETIME
        if not by_user and new.subject is MemorySubject.USER and new.persona_id in self._role_play_ids:
            columns["subject"] = MemorySubject.STORY
        return columns

    def _has_valid_evidence(self, new: NewMemory, subject: MemorySubject) -> bool:
        checks = (is_evidence_valid(self._db, evidence, new.persona_id) for evidence in new.evidence)
        if not (new.text.strip() and new.evidence and all(checks)):
            return False
        if new.kind not in STATEMENT_KINDS or subject is not MemorySubject.USER:
            return True
        return any(
            evidence.source_id or (evidence.message_id and self._messages[evidence.message_id].role is not Role.PERSONA)
            for evidence in new.evidence
        )


def is_evidence_valid(db: Snapshot, evidence: Evidence, persona_id: int | None) -> bool:
    """Return whether the quote or basis memory that `evidence` cites is still visible to `persona_id`."""
    if evidence.message_id:
        message = db.get(MessageRow, evidence.message_id)
        if not (message and message.active and message.persona_id == persona_id):
            return False
        return evidence.quote in message.statement_text
    if evidence.source_id:
        source = db.get(SourceRow, evidence.source_id)
        if not (source and source.persona_id in (None, persona_id)):
            return False
        return evidence.quote in get_visible_source_text(source.text, source.hidden)
    basis = db.get(MemoryRow, evidence.basis_id) if evidence.basis_id else None
    return basis is not None and basis.status is MemoryStatus.LIVE and basis.persona_id in (None, persona_id)
