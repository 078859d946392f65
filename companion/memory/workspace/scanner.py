"""Read-only listing of a directory tree."""

import os
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from companion.core.errors import InputError
from companion.core.files import is_real_directory
from companion.core.i18n import tr
from companion.core.text import sanitize_text
from companion.core.types.workspace import SkipReason, SourceTrack
from companion.memory.workspace.credentials import has_private_key

MAX_FILES = 100_000
MTIME_RESOLUTION_SECONDS = 2
"""The coarsest file system timestamp resolution. A newer file could change again without changing its stamp."""
_TRACKS = {"chat": SourceTrack.CHAT, "agent": SourceTrack.SKILL}
_IGNORED_DIRECTORIES = frozenset({"node_modules", "__pycache__"})
_VAULT_SUFFIXES = frozenset({".kdbx", ".1pux", ".1pif", ".p12", ".pfx", ".jks"})
_KEY_SUFFIXES = frozenset({".pem", ".key", ".ppk", ".p8", ".asc"})


@dataclass(frozen=True, slots=True)
class ScannedFile:
    path: str
    stamp: str
    """Size, mtime and ctime; empty if the file is too new for them to detect a change."""
    skip_reason: SkipReason | None = None
    """Set if the file must not be read."""


@dataclass
class DirectoryListing:
    volumes: dict[str, str]
    """The file system of each directory, keyed by path relative to the root, whose key is ""."""
    files: dict[str, ScannedFile] = field(default_factory=dict)
    """Keyed by path relative to the root."""
    unreadable_names: list[str] = field(default_factory=list)
    """Files and subdirectories that exist but raised OSError."""

    def is_file_missing(self, name: str) -> bool:
        return name not in self.files and not any(
            f"{name}/".startswith(f"{prefix}/") for prefix in self.unreadable_names
        )

    def get_volume(self, name: str) -> str:
        """Return the file system of the nearest existing ancestor of the file `name`."""
        while (name := name.rpartition("/")[0]) not in self.volumes:
            pass
        return self.volumes[name]


def get_track(name: str) -> SourceTrack:
    top_directory, separator, _ = name.partition("/")
    return _TRACKS.get(top_directory.casefold(), SourceTrack.WORKSPACE) if separator else SourceTrack.WORKSPACE


def leads_outside(path: Path, root: Path) -> bool:
    """Return whether `path` resolves to a location outside `root`, or to a hidden one inside it."""
    target, root = Path(os.path.realpath(path)), Path(os.path.realpath(root))
    return not target.is_relative_to(root) or any(part.startswith(".") for part in target.relative_to(root).parts)


def scan_directory(root: Path, suffixes: Collection[str], excluded_paths: Collection[Path]) -> DirectoryListing:
    """List files under `root`, without hidden files and following no directory link. Raises OSError for `root`."""
    mount_points = {partition.mountpoint for partition in psutil.disk_partitions(all=True)}
    listing = DirectoryListing({"": _identify_volume(str(root), "", mount_points)})
    excluded_names, suffix_tuple = set(map(str, excluded_paths)), tuple(suffixes)
    mtime_cutoff = time.time() - MTIME_RESOLUTION_SECONDS
    stack = [("", str(root))]
    while stack:
        prefix, directory = stack.pop()
        try:
            with os.scandir(directory) as iterator:
                entries = [entry for entry in iterator if not entry.name.startswith((".", "~$"))]
        except OSError:
            if not prefix:
                raise
            listing.unreadable_names.append(prefix.rstrip("/"))
            continue
        for entry in entries:
            name = prefix + sanitize_text(entry.name)
            try:
                if is_real_directory(entry):
                    if entry.name not in _IGNORED_DIRECTORIES and entry.path not in excluded_names:
                        listing.volumes[name] = _identify_volume(entry.path, listing.get_volume(name), mount_points)
                        stack.append((f"{name}/", entry.path))
                elif reason := _find_skip_reason(entry, root, excluded_paths):
                    listing.files[name] = ScannedFile(entry.path, reason, reason)
                elif entry.name.lower().endswith(suffix_tuple):
                    _add_file(listing, name, entry, mtime_cutoff)
            except OSError:
                listing.unreadable_names.append(name)
        if len(listing.files) > MAX_FILES:
            raise InputError(
                tr("{folder} holds more than {most:,} documents.").format(folder=root, most=MAX_FILES),
                tr("Add a smaller folder inside it."),
            )
    return listing


def _identify_volume(directory: str, parent_volume: str, mount_points: Collection[str]) -> str:
    """Return the device id. A bind mount can share its parent's, so a mount point adds its inode number."""
    status = Path(directory).stat()
    if directory in mount_points:
        return f"{status.st_dev}:{status.st_ino}"
    return parent_volume if parent_volume.partition(":")[0] == str(status.st_dev) else str(status.st_dev)


def _find_skip_reason(entry: os.DirEntry[str], root: Path, excluded_paths: Collection[Path]) -> SkipReason | None:
    path = Path(entry.path)
    # A directory that reaches this function is a symlink or a Windows junction.
    if entry.is_symlink() or entry.is_dir():
        target = Path(os.path.realpath(path))
        if leads_outside(path, root) or any(map(target.is_relative_to, excluded_paths)):
            return SkipReason.LINK
    suffix = path.suffix.lower()
    if suffix in _VAULT_SUFFIXES:
        return SkipReason.KEY
    if (suffix in _KEY_SUFFIXES or entry.name.startswith("id_")) and entry.is_file():
        with path.open("rb") as file:
            return SkipReason.KEY if has_private_key(file.read(16_384).decode("latin-1")) else None
    return None


def _add_file(listing: DirectoryListing, name: str, entry: os.DirEntry[str], mtime_cutoff: float) -> None:
    file_stat = entry.stat()
    if entry.is_file():
        stamp = f"{file_stat.st_size} {file_stat.st_mtime_ns} {file_stat.st_ctime_ns}"
        listing.files[name] = ScannedFile(entry.path, stamp if file_stat.st_mtime < mtime_cutoff else "")
