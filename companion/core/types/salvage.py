"""What a salvage of a damaged store read, took from a backup and lost."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, tzinfo
from pathlib import Path

from companion.core.i18n import tr

MAX_LISTED_GAPS = 10


@dataclass(frozen=True)
class TableLoss:
    """The unreadable rows of one table."""

    table_name: str
    restored_count: int
    """The number taken from the backup."""
    lost_count: int | None
    """None if the table's indexes are unreadable too, so that rows newer than the backup can't be counted."""


@dataclass(frozen=True)
class MessageGap:
    """A run of lost messages, with the times of the messages stored before and after it."""

    message_count: int
    after_time: datetime | None
    before_time: datetime | None


@dataclass(frozen=True)
class SalvageReport:
    read_message_count: int
    losses: tuple[TableLoss, ...]
    message_gaps: tuple[MessageGap, ...]
    backup_time: datetime | None = None
    damaged_path: Path | None = None

    def format_summary(self, zone: tzinfo) -> str:
        """Return one line for each finding."""

        def format_time(time: datetime | None, default: str = "") -> str:
            return f"{time.astimezone(zone):%Y-%m-%d %H:%M}" if time else default

        lines = [tr("Messages read from the damaged file: {count}.").format(count=self.read_message_count)]
        if not self.losses:
            lines.append(tr("Nothing was lost."))
        if restored := ", ".join(self._format_counts([(item.table_name, item.restored_count) for item in self.losses])):
            line = tr("Unreadable, and taken from the backup of {time}: {items}.")
            lines.append(line.format(time=format_time(self.backup_time), items=restored))
        if lost := ", ".join(self._format_counts([(item.table_name, item.lost_count or 0) for item in self.losses])):
            lines.append(tr("Unreadable, and lost: {items}.").format(items=lost))
        for gap in self.message_gaps[:MAX_LISTED_GAPS]:
            start, end = format_time(gap.after_time, tr("the start")), format_time(gap.before_time, tr("the end"))
            line = tr("Messages lost between {start} and {end}: {count}.")
            lines.append(line.format(start=start, end=end, count=gap.message_count))
        if labels := dict.fromkeys(
            _get_table_label(item.table_name) for item in self.losses if item.lost_count is None
        ):
            line = tr("Too damaged to count, so any from after {time} may be missing: {items}.")
            line = line if self.backup_time else tr("Too damaged to count, so some may be missing: {items}.")
            lines.append(line.format(time=format_time(self.backup_time), items=", ".join(labels)))
        if self.damaged_path:
            lines.append(
                tr("The damaged file is kept as {name} until you delete it.").format(name=self.damaged_path.name)
            )
        return "\n".join(lines)

    @staticmethod
    def _format_counts(table_counts: list[tuple[str, int]]) -> Iterator[str]:
        counts: defaultdict[str, int] = defaultdict(int)
        for table_name, count in table_counts:
            counts[_get_table_label(table_name)] += count
        return (f"{label} ({count})" for label, count in counts.items() if count)


def _get_table_label(table_name: str) -> str:
    labels = {
        ("message",): tr("messages"),
        ("memory",): tr("memories"),
        ("memory_version",): tr("earlier wordings of memories"),
        ("evidence", "line"): tr("links from memories to their sources"),
        ("persona",): tr("personas"),
        ("persona_revision", "persona_card"): tr("earlier versions of personas"),
        ("lore",): tr("lore entries"),
        ("source",): tr("documents"),
        ("folder",): tr("watched folders"),
        ("entity", "alias", "mention"): tr("records of people and places"),
        ("reminder",): tr("reminders"),
        ("chat", "import_run", "fingerprint"): tr("records of imports"),
        ("tombstone",): tr("records of what was erased"),
        ("state",): tr("drafts and preferences"),
    }
    return next((label for names, label in labels.items() if table_name in names), tr("housekeeping records"))
