"""Turn traces: the prompt, context items and timings of each reply."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import func, update
from sqlmodel import col, select

from companion.core.ports import PromptMessage
from companion.core.types.memories import Memory, MemoryStatus
from companion.core.types.turns import ContextItem, TurnTrace
from companion.store.tables.memories import EvidenceRow, MemoryRow
from companion.store.tables.messages import MessageRow
from companion.store.tables.sources import SourceRow
from companion.store.tables.traces import TraceRow
from companion.store.transaction import Snapshot, Transaction

TURN_TRACE_KIND = "turn"
MAX_STORED_PROMPTS = 200
"""Each prompt repeats the history, so storing all of them would dominate the database size."""


@dataclass(frozen=True)
class InclusionReason:
    """Why a memory, message or source was included in the prompt."""

    text: str
    memory_id: int | None = None
    message_id: int | None = None
    source_id: int | None = None


class Stopwatch:
    def __init__(self) -> None:
        self.milliseconds: dict[str, float] = {}
        self._lap_start = time.perf_counter()

    def record_lap(self, stage: str) -> None:
        """Add the time since the previous lap to `stage`."""
        start, self._lap_start = self._lap_start, time.perf_counter()
        self.milliseconds[stage] = round(self.milliseconds.get(stage, 0) + 1000 * (self._lap_start - start), 1)


def save_trace(
    tx: Transaction,
    reply: MessageRow,
    reasons: Sequence[InclusionReason],
    prompt: Sequence[PromptMessage],
    **metrics: Any,
) -> None:
    ids = [[reason.memory_id, reason.message_id, reason.source_id] for reason in reasons]
    texts = {
        "reasons": [reason.text for reason in reasons],
        "prompt": [[message.role, message.text] for message in prompt],
    }
    tx.insert(
        TraceRow(
            persona_id=reply.persona_id,
            kind=TURN_TRACE_KIND,
            message_id=reply.id,
            time=tx.now,
            figures=metrics | {"in_mind": ids},
            words=texts,
        )
    )
    query = select(TraceRow.id).where(TraceRow.persona_id == reply.persona_id, TraceRow.kind == TURN_TRACE_KIND)
    expired_ids = query.order_by(col(TraceRow.id).desc()).offset(MAX_STORED_PROMPTS).limit(1)
    without_prompt = func.json_remove(TraceRow.words, "$.prompt")
    tx.exec(update(TraceRow).where(col(TraceRow.id).in_(expired_ids)).values(words=without_prompt))


def list_trace_rows(db: Snapshot, persona_id: int, limit: int, message_id: int | None = None) -> list[TraceRow]:
    query = select(TraceRow).where(TraceRow.kind == TURN_TRACE_KIND).order_by(col(TraceRow.id).desc()).limit(limit)
    return list(
        db.exec(query.where(TraceRow.message_id == message_id if message_id else TraceRow.persona_id == persona_id))
    )


def resolve_traces(db: Snapshot, traces: Sequence[TraceRow]) -> list[TurnTrace]:
    """Resolve the context items of `traces` from current rows, so that deleted content is omitted."""
    return [_resolve_trace(db, trace) for trace in traces]


def _resolve_trace(db: Snapshot, trace: TraceRow) -> TurnTrace:
    metrics, texts = dict(trace.figures), trace.words or {}
    ids = metrics.pop("in_mind")
    reasons = [
        InclusionReason(text, *fields)
        for text, fields in zip(texts.get("reasons") or [""] * len(ids), ids, strict=True)
    ]
    return trace.to_value(
        TurnTrace,
        context_size=metrics.pop("context"),
        context_items=tuple(filter(None, (_load_context_item(db, reason) for reason in reasons))),
        prompt=tuple(PromptMessage(*fields) for fields in texts.get("prompt", ())),
        **metrics,
    )


def _load_context_item(db: Snapshot, reason: InclusionReason) -> ContextItem | None:
    if reason.memory_id and (row := db.get(MemoryRow, reason.memory_id)) and row.status is not MemoryStatus.RETRACTED:
        evidence_query = (
            select(col(MessageRow.id), col(MessageRow.role)).join(EvidenceRow).where(EvidenceRow.memory_id == row.id)
        )
        message_id, role = db.exec(evidence_query.order_by(col(MessageRow.time).desc())).first() or (None, None)
        memory = row.to_value(Memory)
        return ContextItem(
            text=row.text, reason=reason.text, time=row.said_at, role=role, memory=memory, message_id=message_id
        )
    if reason.message_id and (message := db.get(MessageRow, reason.message_id)) and message.redacted_text:
        return ContextItem(
            text=message.redacted_text, reason=reason.text, time=message.time, role=message.role, message_id=message.id
        )
    if reason.source_id and (source := db.get(SourceRow, reason.source_id)):
        return ContextItem(text=source.name, reason=reason.text, time=source.changed_at)
    return None
