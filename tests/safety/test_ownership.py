"""Companion deletes only the files that it created."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from companion.providers.local.catalogue import load_catalogue, remove_model
from companion.providers.local.downloads import get_repo_directory
from companion.store import backups
from tests.safety.corruption import find_files_containing

FOREIGN_FILES = (
    "backups/wedding.part1.rar",
    "backups/birthday.party.jpg",
    "backups/download.part",
    "backups/tmpabcd1234.part",
    "backups/photos/holiday.part",
    "backups/notes.db",
    "backups/old/2020-01-01_000000_automatic.db",
    "index/thesis/chapter.txt",
    "index/0123456789abcdef/chapter.txt",
    "logs/sailing.log",
    "companion-scratch-notebook/ideas.txt",
    "companion-scratch-pad/companion.db",
    "companion.db.notes",
)


async def test_foreign_files_in_data_directory_are_untouched(app_paths, open_app, run_health_check, clock):
    paths = [app_paths.data / name for name in FOREIGN_FILES]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("Zorblax")
    paths.append(app_paths.backups / "accounts.db")
    with closing(sqlite3.connect(paths[-1])) as connection:
        connection.execute("CREATE TABLE account (name)")
    original_bytes = [path.read_bytes() for path in paths]

    app = await open_app()
    await app.chat.open((await app.personas.resolve_persona(None)).id).send_message("Zorblax")
    await app.backups.create_backup()
    await app.memories.erase_content(phrase="Zorblax")
    await app.backups.restore_backup((await app.backups.list_backups())[0])
    clock.advance(days=200)
    await app.run_pending_work()
    await run_health_check(app)
    assert [path.read_bytes() for path in paths] == original_bytes
    assert backups.list_damaged(app_paths) == []


async def test_partial_copies_of_every_release_are_deleted(app, run_turn, open_app):
    await run_turn("Zorblax")
    await app.close()
    stem = "backups/2026-01-01_000000_automatic"
    names = [f"{stem}.part", f"{stem}_3.part-wal", f"{stem}_3.db.k2j_x9ab.part", "backups/tmpk2j_x9ab.part"]
    for name in (*names, "companion-scratch-k2j_x9ab/companion.db"):
        (app.paths.data / name).parent.mkdir(exist_ok=True)
        shutil.copy(app.paths.database, app.paths.data / name)
    await (await open_app()).memories.erase_content(phrase="Zorblax")
    assert find_files_containing(app.paths, "Zorblax") == []


@pytest.mark.parametrize("model", load_catalogue(), ids=lambda model: model.id)
async def test_removing_a_model_deletes_only_its_own_files(model, tmp_path):
    directory = get_repo_directory(model.repo, tmp_path)
    directory.mkdir()
    own_names = [model.file, f"{model.file}.0123456789ab.part"]
    own_names += ["config.json"] * model.converted + ([model.original.converted_file] if model.original else [])
    foreign_names = {"fine-tuned.gguf", f"{model.file}.notes"}
    for name in (*own_names, *foreign_names):
        (directory / name).touch()
    await remove_model(model, tmp_path)
    assert {path.name for path in directory.iterdir()} == foreign_names
