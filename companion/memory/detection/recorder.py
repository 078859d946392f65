"""Stores each detected memory as a new row, as evidence for a duplicate, or as the successor of a conflicting row."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo

from companion.core.types.memories import Evidence, MemoryKind, MemoryOrigin, MemoryStatus, NewMemory
from companion.memory.detection.attributes import infer_attributes
from companion.memory.detection.disclosures import Disclosure
from companion.memory.nlp.claims import Claim, parse_claim
from companion.memory.policy import MemoryPolicy
from companion.memory.reconcile.claim_index import (
    ExistingMemory,
    compute_text_key,
    compute_topic_key,
    find_memories_by_key,
    sync_claim_keys,
)
from companion.memory.reconcile.contradiction import are_claims_conflicting, find_conflicts
from companion.memory.writing.writer import store_memories, store_memory
from companion.store.transaction import Transaction


@dataclass(frozen=True)
class InputMessage:
    id: int
    persona_id: int
    import_id: int | None
    time: datetime
    text: str
    """Empty unless the author is the user."""


@dataclass(frozen=True)
class DetectedMemory:
    memory: NewMemory
    is_confident: bool
    claim: Claim | None
    text_key: int

    @classmethod
    def from_disclosure(cls, message: InputMessage, disclosure: Disclosure, zone: tzinfo) -> "DetectedMemory":
        memory = NewMemory(
            persona_id=message.persona_id,
            kind=MemoryKind.FACT,
            text=disclosure.text,
            origin=MemoryOrigin.DETECTED,
            said_at=message.time,
            evidence=(Evidence(quote=disclosure.text, message_id=message.id),),
            import_id=message.import_id,
        )
        memory = infer_attributes(memory, disclosure.labels, zone)
        claim = None if memory.kind is MemoryKind.NOTE else parse_claim(memory.text)
        return cls(memory, disclosure.is_confident, claim, compute_text_key(memory.text))


def record_detections(
    tx: Transaction, persona_id: int, detections: Sequence[DetectedMemory], policy: MemoryPolicy
) -> None:
    """Store `detections`, given oldest first: those with a conflicting claim one at a time, the rest in bulk."""
    if not detections:
        return
    topic_keys = {compute_topic_key(item.claim) for item in detections if item.claim}
    existing = find_memories_by_key(tx, persona_id, [*topic_keys, *(item.text_key for item in detections)])
    claims: defaultdict[str, set[Claim]] = defaultdict(set)
    for claim in (*(item.claim for item in detections), *(item.claim for key in topic_keys for item in existing[key])):
        if claim:
            claims[claim.topic].add(claim)
    conflicting_claims = {
        item.claim
        for item in detections
        if item.claim and any(are_claims_conflicting(item.claim, other) for other in claims[item.claim.topic])
    }

    first_mentions: dict[tuple[int, datetime | None], NewMemory] = {}
    bulk_memories = []
    for item in detections:
        if item.is_confident and item.claim not in conflicting_claims:
            first = first_mentions.setdefault((item.text_key, item.memory.starts_at), item.memory)
            bulk_memories.append(_align_with_duplicate(replace(item.memory, text=first.text), existing[item.text_key]))
    stored_ids = store_memories(tx, bulk_memories, policy) if bulk_memories else []
    if conflicting_claims:
        sync_claim_keys(tx, filter(None, stored_ids))
    for item in detections:
        if item.claim and item.claim in conflicting_claims:
            _store_conflicting(tx, persona_id, item, item.claim, policy)


def _align_with_duplicate(new: NewMemory, candidates: list[ExistingMemory]) -> NewMemory:
    """Give `new` the text of its duplicate in `candidates`, so that the writer matches their fingerprints."""
    for existing in candidates:
        if new.starts_at is None or existing.starts_at == new.starts_at:
            return replace(new, text=existing.text, kind=existing.kind, starts_at=existing.starts_at)
    return new


def _store_conflicting(
    tx: Transaction, persona_id: int, detection: DetectedMemory, claim: Claim, policy: MemoryPolicy
) -> None:
    existing = find_memories_by_key(tx, persona_id, [detection.text_key, compute_topic_key(claim)])
    new = _align_with_duplicate(detection.memory, existing[detection.text_key])
    conflicts = find_conflicts(new, claim, existing[compute_topic_key(claim)])
    targets: list[int | None] = [memory.id for memory in conflicts] or [None] * detection.is_confident
    for target in targets:
        row = store_memory(tx, new, policy, supersedes=target)
        if row is None:
            return
        tx.flush()
        sync_claim_keys(tx, [row.id])
        if row.status is not MemoryStatus.LIVE:
            return
