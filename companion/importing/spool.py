"""Temporary storage for parsed items."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Generator
from pathlib import Path
from typing import IO, Any

from companion.core.errors import StorageError
from companion.core.i18n import tr


class ImportSpool:
    """Pickles parsed items to an anonymous temporary file, so that the import stores exactly what was previewed."""

    def __init__(self, directory: Path | None) -> None:
        self._directory = directory
        self._file: IO[bytes] | None = None
        self._offsets: list[int] = []

    def append_item(self, item: object) -> None:
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(dir=self._directory)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            self._offsets.append(self._file.seek(0, os.SEEK_END))
            pickle.dump(item, self._file)
            self._file.flush()
        except OSError as error:
            raise StorageError(
                tr("Companion can't save to {folder}.").format(folder=self._directory),
                tr("Check that the disk has room and that you may write to that folder."),
            ) from error

    def iter_items(self, reverse: bool = False) -> Generator[Any, None, None]:
        for offset in reversed(self._offsets) if reverse else self._offsets:
            assert self._file
            self._file.seek(offset)
            yield pickle.load(self._file)
