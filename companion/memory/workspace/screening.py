"""Applies the credential and link rules to sources that were stored under older rules."""

from collections.abc import Sequence
from pathlib import Path

from sqlmodel import select

from companion.core.types.workspace import SkipReason
from companion.memory.deletion.trash import clear_trace_text
from companion.memory.workspace.credentials import screen_text
from companion.memory.workspace.scanner import leads_outside
from companion.memory.workspace.sources import set_text
from companion.store.database import Database
from companion.store.state import get_state, set_state
from companion.store.tables.sources import DirectoryRow, SourceRow
from companion.store.transaction import Snapshot, Transaction

STATE_KEY = "source screening version"
VERSION = 1
"""Increment when `screen_text` finds more."""

_Finding = tuple[int, str, SkipReason | None]
"""A source id, its screened text, and the reason for skipping it."""


async def screen_stored_sources(db: Database) -> None:
    """Screen every source once per `VERSION`, including those whose directory is never synced again."""
    findings = await db.read(_find_unscreened)
    if findings is not None:
        await db.write(_apply_findings, findings)


def _find_unscreened(db: Snapshot) -> list[_Finding] | None:
    """Return None if there is nothing to screen."""
    if get_state(db, STATE_KEY) == VERSION or db.exec(select(SourceRow.id)).first() is None:
        return None
    roots = {row.id: Path(row.path) for row in db.exec(select(DirectoryRow))}
    findings: list[_Finding] = []
    for source_id, directory_id, name, text in db.exec(
        select(SourceRow.id, SourceRow.folder_id, SourceRow.name, SourceRow.text)
    ):
        screened_text, reason = screen_text(name, text)
        if directory_id and leads_outside(roots[directory_id] / name, roots[directory_id]):
            screened_text, reason = "", SkipReason.LINK
        if screened_text != text:
            findings.append((source_id, screened_text, reason))
    return findings


def _apply_findings(tx: Transaction, findings: Sequence[_Finding]) -> None:
    for source_id, text, reason in findings:
        if source := tx.get(SourceRow, source_id):
            set_text(tx, source, text, reason)
    if findings:
        clear_trace_text(tx)
    set_state(tx, STATE_KEY, VERSION)
