"""Synchronizes a directory's source rows with its files."""

import asyncio
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from posixpath import commonpath

from sqlmodel import col, delete, select, update

from companion.core.clock import from_epoch_seconds
from companion.core.errors import InputError
from companion.core.events import Progress, ProgressCallback
from companion.core.i18n import tr
from companion.core.types.workspace import SyncReport
from companion.memory.deletion.trash import clear_trace_text
from companion.memory.suppression.tombstones import load_tombstones
from companion.memory.workspace.scanner import DirectoryListing, get_track, scan_directory
from companion.memory.workspace.sources import FileContents, TextReader, list_skipped_files, read_file, set_contents
from companion.store.database import Database
from companion.store.sql import execute_sql
from companion.store.tables.sources import DirectoryRow, SourceRow
from companion.store.transaction import Snapshot, Transaction, is_in

BATCH_FILES = 200
BATCH_CHARACTERS = 200_000


@dataclass(frozen=True, slots=True)
class _StoredFile:
    id: int
    digest: str
    stamp: str
    volume: str
    skip_reason: str | None


@dataclass(frozen=True)
class _FileReadResult:
    name: str
    stamp: str
    volume: str
    source_id: int | None
    """The existing source for this file, which has another name if the file was moved."""
    contents: FileContents | None
    problem: str = ""


@dataclass(frozen=True)
class DirectorySynchronizer:
    db: Database
    read_text: TextReader
    suffixes: Collection[str]
    app_directories: Collection[Path]
    """Companion's own directories, which are excluded from scans."""

    async def sync_directory(self, directory_id: int, on_progress: ProgressCallback | None = None) -> SyncReport:
        directory, stored_files = await self.db.read(_load_stored_files, directory_id)
        try:
            listing = await asyncio.to_thread(self._list_files, directory)
        except InputError as error:
            await self._save_status(directory, directory.device, str(error))
            return SyncReport(problems=(str(error),))
        missing_files, unmounted_names = _find_missing_files(listing, stored_files)
        mount_problem = (
            _describe_unreachable(Path(directory.path, commonpath(unmounted_names))) if unmounted_names else ""
        )
        await self._save_status(directory, directory.device or listing.volumes[""], mount_problem)

        stale_names = [name for name in listing.files if not _is_unchanged(name, listing, stored_files.get(name))]
        readable_names = listing.files.keys() - {name for name, item in stored_files.items() if item.skip_reason}
        counts = Counter(unchanged=len(readable_names.difference(stale_names)))
        problems = [mount_problem] if mount_problem else []
        problems += [tr("{name} can't be reached.").format(name=name) for name in listing.unreadable_names]
        results = self._read_files(sorted(stale_names), listing, stored_files, missing_files)
        done_count = 0
        while batch := await asyncio.to_thread(_take_batch, results):
            counts += await self.db.write(_store_batch, directory_id, batch)
            problems += [item.problem for item in batch if item.problem]
            done_count += len(batch)
            if on_progress:
                on_progress(Progress(tr("Reading files"), done_count, len(stale_names)))
        if missing_files:
            await self.db.write(_delete_sources, [item.id for item in missing_files.values()])
        skipped = await self.db.read(list_skipped_files, directory_id)
        return SyncReport(**counts, removed=len(missing_files), problems=tuple(problems), skipped=skipped)

    def _list_files(self, directory: DirectoryRow) -> DirectoryListing:
        try:
            return scan_directory(Path(directory.path), self.suffixes, self.app_directories)
        except OSError as error:
            raise InputError(_describe_unreachable(Path(directory.path))) from error

    async def _save_status(self, directory: DirectoryRow, device: str, problem: str) -> None:
        if (directory.device, directory.problem) != (device, problem):
            statement = (
                update(DirectoryRow).where(col(DirectoryRow.id) == directory.id).values(device=device, problem=problem)
            )
            await self.db.write(lambda tx: tx.exec(statement).close())

    def _read_files(
        self,
        names: Sequence[str],
        listing: DirectoryListing,
        stored_files: dict[str, _StoredFile],
        missing_files: dict[str, _StoredFile],
    ) -> Iterator[_FileReadResult]:
        """Read `names`. A new file with the digest and track of one in `missing_files` is a move, and replaces it."""
        move_candidates = {(item.digest, get_track(name)): name for name, item in missing_files.items()}
        for name in names:
            file, previous = listing.files[name], stored_files.get(name)
            volume, source_id = listing.get_volume(name), previous.id if previous else None
            if file.skip_reason:
                contents = FileContents("", from_epoch_seconds(0), "", file.skip_reason)
                yield _FileReadResult(name, file.stamp, volume, source_id, contents)
                continue
            try:
                known_digests = [previous.digest] if previous and not previous.skip_reason else []
                contents = read_file(Path(file.path), self.read_text, known_digests)
            except InputError as error:
                is_transient = isinstance(error.__cause__, OSError)
                yield _FileReadResult(name, "" if is_transient else file.stamp, volume, source_id, None, str(error))
                continue
            if previous is None and (old_name := move_candidates.pop((contents.digest, get_track(name)), None)):
                source_id = missing_files.pop(old_name).id
            yield _FileReadResult(name, file.stamp, volume, source_id, contents)


def _find_missing_files(
    listing: DirectoryListing, stored_files: dict[str, _StoredFile]
) -> tuple[dict[str, _StoredFile], list[str]]:
    """Return the deleted files, and the directory of each file that is absent because its volume is."""
    # A drive can get another device id when it is mounted again. An untouched file on it reveals the new id.
    renumbered_volumes = {
        (item.volume, listing.get_volume(name))
        for name, item in stored_files.items()
        if item.stamp and not item.skip_reason and name in listing.files and listing.files[name].stamp == item.stamp
    }
    deleted_files, unmounted_names = {}, []
    for name, item in stored_files.items():
        if listing.is_file_missing(name):
            volume = listing.get_volume(name)
            if volume == item.volume or (item.volume, volume) in renumbered_volumes:
                deleted_files[name] = item
            else:
                unmounted_names.append(name.rpartition("/")[0])
    return deleted_files, unmounted_names


def _describe_unreachable(path: Path) -> str:
    return tr("{folder} can't be reached.").format(folder=path) + " " + tr("What was read from it is kept.")


def _is_unchanged(name: str, listing: DirectoryListing, stored_file: _StoredFile | None) -> bool:
    stamp = listing.files[name].stamp
    if stored_file is None or not stamp:
        return False
    return (stamp, listing.get_volume(name)) == (stored_file.stamp, stored_file.volume)


def _take_batch(results: Iterator[_FileReadResult]) -> list[_FileReadResult]:
    batch, character_count = [], 0
    for result in islice(results, BATCH_FILES):
        batch.append(result)
        character_count += len(result.contents.text or "") if result.contents else 0
        if character_count > BATCH_CHARACTERS:
            break
    return batch


def _load_stored_files(db: Snapshot, directory_id: int) -> tuple[DirectoryRow, dict[str, _StoredFile]]:
    directory = db.require_row(DirectoryRow, directory_id)
    query = "SELECT name, id, digest, stamp, coalesce(volume, ?), skip_reason FROM source WHERE folder_id = ?"
    rows = execute_sql(db, query, directory.device, directory_id)
    return directory, {name: _StoredFile(*fields) for name, *fields in rows}


def _delete_sources(tx: Transaction, source_ids: Sequence[int]) -> None:
    tx.exec(delete(SourceRow).where(is_in(SourceRow.id, source_ids)))
    clear_trace_text(tx)


def _store_batch(tx: Transaction, directory_id: int, batch: Sequence[_FileReadResult]) -> Counter[str]:
    directory, erased_text = tx.require_row(DirectoryRow, directory_id), load_tombstones(tx)
    query = select(SourceRow).where(is_in(SourceRow.id, [result.source_id or 0 for result in batch]))
    sources = {row.id: row for row in tx.exec(query)}
    counts: Counter[str] = Counter()
    for result in batch:
        source = sources.get(result.source_id or 0)
        new_contents = result.contents if result.contents and result.contents.text is not None else None
        if new_contents and new_contents.skip_reason:
            if source and source.text:
                clear_trace_text(tx)
        elif not result.problem:
            counts["unchanged" if new_contents is None else "changed" if source else "added"] += 1
        if source is None:
            source = SourceRow(
                persona_id=directory.persona_id,
                folder_id=directory_id,
                name=result.name,
                track=get_track(result.name),
                text="",
                changed_at=tx.now,
            )
            tx.add(source)
        source.name, source.stamp, source.problem = result.name, result.stamp, result.problem
        source.volume = result.volume
        if new_contents:
            set_contents(tx, source, new_contents, erased_text)
    return counts
