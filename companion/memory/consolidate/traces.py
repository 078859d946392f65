"""Records and lists the user-visible trace of each background job run."""

from collections.abc import Collection, Sequence

from sqlmodel import col, delete, select

from companion.core.i18n import tr, trn
from companion.core.text import sanitize_text, truncate_text
from companion.core.types.consolidation import JobKind, JobTrace, RejectedOutput
from companion.core.types.memories import MemoryStatus
from companion.store.tables.memories import MemoryRow
from companion.store.tables.traces import TraceRow
from companion.store.transaction import Snapshot, Transaction, is_in

MAX_TRACES = 200


def save_job_trace(
    tx: Transaction,
    persona_id: int,
    job: JobKind,
    *,
    session_id: int | None = None,
    stored_ids: Sequence[int] = (),
    dropped: Sequence[RejectedOutput] = (),
    input_ids: Collection[int] = (),
    failure: str = "",
    skipped: bool = False,
) -> None:
    """Insert a trace. `dropped` texts are omitted if a memory in `input_ids` was removed, since they may quote it."""
    query = select(MemoryRow.id).where(is_in(MemoryRow.id, input_ids), MemoryRow.status != MemoryStatus.RETRACTED)
    removed_ids = set(input_ids) - set(tx.exec(query))
    rejections = [[sanitize_text(truncate_text(item.text, 240)), item.reason] for item in dropped if not removed_ids]
    figures = {"kept": list(stored_ids), "dropped": len(dropped), "skipped": skipped, "failed": bool(failure)}
    words = {"dropped": rejections, "failure": failure}
    tx.insert(
        TraceRow(persona_id=persona_id, kind=job, session_id=session_id, time=tx.now, figures=figures, words=words)
    )
    ids = select(TraceRow.id).where(TraceRow.persona_id == persona_id, is_in(TraceRow.kind, JobKind))
    tx.exec(delete(TraceRow).where(col(TraceRow.id).in_(ids.order_by(col(TraceRow.id).desc()).offset(MAX_TRACES))))


def list_job_traces(db: Snapshot, persona_id: int, limit: int) -> list[JobTrace]:
    query = select(TraceRow).where(TraceRow.persona_id == persona_id, is_in(TraceRow.kind, JobKind))
    rows = db.exec(query.order_by(col(TraceRow.id).desc()).limit(limit)).all()
    text_query = select(MemoryRow.id, MemoryRow.title, MemoryRow.text).where(
        is_in(MemoryRow.id, [item for row in rows for item in row.figures["kept"]]),
        MemoryRow.status != MemoryStatus.RETRACTED,
    )
    texts = {memory_id: title or text for memory_id, title, text in db.exec(text_query)}
    return [
        row.to_value(
            JobTrace,
            job_kind=JobKind(row.kind),
            outcome=_format_outcome(row),
            failed=row.figures["failed"],
            stored_memories=tuple((item, texts[item]) for item in row.figures["kept"] if item in texts),
            rejected_outputs=tuple(RejectedOutput(*item) for item in (row.words or {}).get("dropped", ())),
        )
        for row in rows
    ]


def _format_outcome(row: TraceRow) -> str:
    if row.figures["failed"]:
        return (row.words or {}).get("failure") or tr("The model gave no usable answer.")
    if row.figures["skipped"]:
        return tr("Too little was said to need the model.")
    count = len(row.figures["kept"])
    text = trn("Wrote {kept} memory; set aside {dropped}.", "Wrote {kept} memories; set aside {dropped}.", count)
    return text.format(kept=count, dropped=row.figures["dropped"])
