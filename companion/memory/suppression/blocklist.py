"""Rejects automatically extracted memories that repeat content the user deleted or corrected."""

from collections.abc import Sequence

from sqlmodel import col, select

from companion.core.clock import FUTURE_TOLERANCE
from companion.core.types.memories import MemoryStatus, NewMemory
from companion.memory.text.similarity import compute_fingerprint, contains_statement, get_term_set, is_equivalent
from companion.store.sql import IN_JSON, execute_sql, to_json_array
from companion.store.tables.memories import EvidenceRow, MemoryRow, MemoryVersionRow
from companion.store.transaction import Snapshot, is_in

_TOMBSTONE_TIMES = f"SELECT fingerprint, max(time) FROM tombstone WHERE fingerprint {IN_JSON} GROUP BY fingerprint"
_TRASHED = select(MemoryRow.persona_id, MemoryRow.text, MemoryRow.fingerprint, MemoryRow.retracted_at).where(
    MemoryRow.status == MemoryStatus.RETRACTED, ~col(MemoryRow.withdrawn), col(MemoryRow.retracted_with).is_(None)
)
_CORRECTED = (
    select(MemoryVersionRow, MemoryRow.persona_id, MemoryRow.text).join(MemoryRow).where(MemoryVersionRow.corrected)
)


class MemoryBlocklist:
    """The trashed memories, corrections and tombstones against which a batch of new memories is checked."""

    def __init__(self, db: Snapshot, batch: Sequence[NewMemory]) -> None:
        self._db = db
        db.flush()
        self._tombstone_times = dict(
            execute_sql(db, _TOMBSTONE_TIMES, to_json_array(compute_fingerprint(new.text) for new in batch))
        )
        self._trashed_rows = db.exec(_TRASHED).all()
        self._corrections = db.exec(_CORRECTED).all()

    def is_blocked(self, new: NewMemory) -> bool:
        """Return whether `new` is blocked. A tombstone blocks only statements made before its creation.

        Likewise, a trashed memory never blocks a safety fact that the user states again afterwards.
        """
        digest = compute_fingerprint(new.text)
        if digest in self._tombstone_times and not self._is_said_after(new, self._tombstone_times[digest]):
            return True
        is_trashed = any(
            trashed_digest == digest
            or is_equivalent(new.text, text)
            or (new.said_at <= (trashed_at or self._db.now) and contains_statement(new.text, text))
            for scope, text, trashed_digest, trashed_at in self._trashed_rows
            if scope in (None, new.persona_id)
            and not (new.safety and trashed_at and self._is_said_after(new, trashed_at.timestamp()))
        )
        return is_trashed or any(
            self._reverts_correction(new, digest, old_version, new_text)
            for old_version, scope, new_text in self._corrections
            if scope in (None, new.persona_id) and digest != compute_fingerprint(new_text)
        )

    def _is_said_after(self, new: NewMemory, deleted_at: float) -> bool:
        """A `deleted_at` in the future is from another setting of the clock, and never outranks the live chat."""
        if deleted_at > (self._db.now + FUTURE_TOLERANCE).timestamp():
            return new.import_id is None and any(item.message_id for item in new.evidence)
        return new.said_at.timestamp() > deleted_at

    def _reverts_correction(self, new: NewMemory, digest: str, old_version: MemoryVersionRow, new_text: str) -> bool:
        if digest == compute_fingerprint(old_version.text):
            return True
        if not get_term_set(new.text) & (get_term_set(old_version.text) - get_term_set(new_text)):
            return False
        if new.said_at <= old_version.until and contains_statement(new.text, old_version.text):
            return True
        same_evidence = is_in(EvidenceRow.message_id, (item.message_id for item in new.evidence if item.message_id))
        return bool(
            self._db.exec(
                select(EvidenceRow.id).where(EvidenceRow.memory_id == old_version.memory_id, same_evidence)
            ).first()
        )
