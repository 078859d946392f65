"""Writes the part of Babel's locale data that Companion reads."""

import pickle
from pathlib import Path

from companion.importing.readers.locales import iter_locale_data

LOCALE_DIRECTORY = "babel/locale-data"


def write_locale_data(directory: Path) -> list[tuple[str, str, str]]:
    """Write one file for each locale to `directory`, and return their PyInstaller TOC entries."""
    directory.mkdir(parents=True, exist_ok=True)
    entries = []
    for identifier, data in iter_locale_data():
        path = directory / f"{identifier}.dat"
        path.write_bytes(pickle.dumps(data))
        entries.append((str(Path(LOCALE_DIRECTORY, path.name)), str(path), "DATA"))
    return entries
