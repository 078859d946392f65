"""Value types for backups and health check results."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from pathlib import Path

from companion.core.i18n import tr


class BackupReason(StrEnum):
    AUTOMATIC = "automatic"
    MANUAL = "asked"
    UPDATE = "update"
    REPAIR = "repair"
    RESTORE = "restore"
    DAMAGED = "damaged"
    """A corrupt database. It can't be restored, and is retained until the user deletes it by name."""


@dataclass(frozen=True)
class Backup:
    path: Path
    time: datetime
    reason: BackupReason
    size_bytes: int
    sequence: int = 0
    """Increases with each backup, whatever the clock says. 0 for a backup made by release 0.1.0."""


@dataclass(frozen=True)
class BackupsChanged:
    pass


@dataclass(frozen=True)
class StoreReplaced:
    """Event published after the database is replaced. Any cached row id is stale."""


class CheckStatus(StrEnum):
    OK = "fine"
    NOTE = "note"
    """An optional component is missing, or a damaged copy awaits deletion."""
    REPAIRED = "repaired"
    PROBLEM = "problem"

    @property
    def label(self) -> str:
        return {
            CheckStatus.OK: tr("Fine"),
            CheckStatus.NOTE: tr("Note"),
            CheckStatus.REPAIRED: tr("Repaired"),
            CheckStatus.PROBLEM: tr("Problem"),
        }[self]


@dataclass(frozen=True)
class CheckResult:
    component: str
    status: CheckStatus
    text: str = ""

    def __str__(self) -> str:
        return f"{self.component}: {self.status.label}. {self.text}".strip()
