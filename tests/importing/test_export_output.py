import subprocess
import sys
import zipfile
from dataclasses import replace

from companion.core.paths import AppPaths
from companion.importing.export.full_backup import write_full_backup
from companion.runtime.detached_export import export_from_copy
from tests.importing.samples import build_transcript, write_file

KILLED_EXPORT = """
import os, pathlib, sys
from companion.importing.export.output import open_output
with open_output(pathlib.Path(sys.argv[1])) as output:
    output.write(bytes(1 << 20))
    os._exit(9)
"""


class UnwritablePaths(AppPaths):
    """The database is readable, but `data` can't hold new files."""

    @property
    def database(self):
        return self.config / "companion.db"


def test_killed_export_leaves_only_the_previous_file(tmp_path):
    path = write_file(tmp_path / "out/chat.jsonl", "previous")
    assert subprocess.run([sys.executable, "-c", KILLED_EXPORT, path]).returncode == 9
    assert [(item.name, item.read_text()) for item in path.parent.iterdir()] == [("chat.jsonl", "previous")]


async def test_backup_is_written_when_the_data_directory_is_unwritable(app, tmp_path_factory):
    paths, directory = app.services.paths, tmp_path_factory.mktemp("out")
    unwritable = replace(UnwritablePaths(**vars(paths)), data=paths.data / "absent", config=paths.data)
    await write_full_backup(directory / "all.zip", unwritable, app.clock)
    assert [item.name for item in directory.iterdir()] == ["all.zip"]
    with zipfile.ZipFile(directory / "all.zip") as archive:
        assert archive.read("companion.db").startswith(b"SQLite")


async def test_export_from_copy_includes_the_write_ahead_log(app, robin_id, tmp_path_factory):
    directory = tmp_path_factory.mktemp("out")
    await app.imports.import_files([write_file(directory / "a.jsonl", build_transcript("latest"))], robin_id)
    await export_from_copy(app.services.paths, directory / "b.jsonl", None)
    assert '"latest"' in (directory / "b.jsonl").read_text()
    assert sorted(item.name for item in directory.iterdir()) == ["a.jsonl", "b.jsonl"]
