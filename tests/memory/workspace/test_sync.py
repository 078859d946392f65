import asyncio
import os
import shutil

import pytest
from sqlmodel import col, update

from companion.core.errors import InputError
from companion.core.types.personas import PersonaProfile
from companion.core.types.workspace import SourceTrack, SyncReport
from companion.memory.workspace import sync
from companion.store.tables.sources import SourceRow
from tests.support.polling import wait_until

BOILER_TEXT = "The boiler code is 4711."


async def list_document_names(app, robin):
    return [document.name for document in await app.workspace.list_documents(robin)]


async def test_top_level_directory_determines_track(app, robin_id, write_file, sync_directory):
    for name in ("chat/a.md", "Agent/b/c.md", "misc/chat/d.txt", "chat.md", ".git/e.md", "f.exe"):
        write_file(name, f"About {name}")
    assert await sync_directory() == SyncReport(added=4)
    assert {document.name: document.track for document in await app.workspace.list_documents(robin_id)} == {
        "chat/a.md": SourceTrack.CHAT,
        "Agent/b/c.md": SourceTrack.SKILL,
        "misc/chat/d.txt": SourceTrack.WORKSPACE,
        "chat.md": SourceTrack.WORKSPACE,
    }


async def test_sync_reads_only_changed_files_and_never_writes(write_file, notes_directory, sync_directory, monkeypatch):
    for name in "abc":
        write_file(f"{name}.md", name * 5)
    original_mtimes = {path: path.stat().st_mtime_ns for path in [notes_directory, *notes_directory.iterdir()]}
    await sync_directory()
    with monkeypatch.context() as patch:
        patch.setattr(sync, "read_file", lambda *_: pytest.fail("an unchanged file was opened"))
        assert await sync_directory() == SyncReport(unchanged=3)
    assert {path: path.stat().st_mtime_ns for path in [notes_directory, *notes_directory.iterdir()]} == original_mtimes

    (notes_directory / "a.md").touch()
    (notes_directory / "b.md").write_text("BBBBB")
    (notes_directory / "c.md").unlink()
    assert await sync_directory() == SyncReport(unchanged=1, changed=1, removed=1)


async def test_moved_file_keeps_source_id_unless_track_changes(
    app, robin_id, write_file, notes_directory, sync_directory
):
    write_file("a.md", BOILER_TEXT)
    await sync_directory()
    [first] = await app.workspace.list_documents(robin_id)
    (notes_directory / "a.md").rename(notes_directory / "b.md")
    await sync_directory()
    assert [(document.id, document.name) for document in await app.workspace.list_documents(robin_id)] == [
        (first.id, "b.md")
    ]

    (notes_directory / "chat").mkdir()
    (notes_directory / "b.md").rename(notes_directory / "chat/b.md")
    assert await sync_directory() == SyncReport(added=1, removed=1)


@pytest.mark.parametrize("failure_mode", ["gone", "unmounted"])
async def test_unreachable_directory_keeps_its_sources(
    app, app_db, robin_id, write_file, notes_directory, sync_directory, failure_mode
):
    write_file("a.md", BOILER_TEXT)
    await sync_directory()
    [directory] = await app.workspace.list_directories(robin_id)
    shutil.rmtree(notes_directory)
    if failure_mode == "unmounted":
        notes_directory.mkdir()
        write_file("stray.md", "Not mounted.")
        await set_volume(app_db, "another", "a.md")

    assert "can't be reached" in (await app.workspace.sync_directory(directory.id)).problems[0]
    assert (await app.workspace.list_directories(robin_id))[0].problem
    assert "a.md" in await list_document_names(app, robin_id)
    write_file("a.md", BOILER_TEXT)
    assert (await sync_directory()).added == 0
    assert (await app.workspace.list_directories(robin_id))[0].problem == ""


async def test_unreadable_subdirectory_keeps_its_sources(app, robin_id, write_file, sync_directory, monkeypatch):
    write_file("locked/a.md", BOILER_TEXT)
    await sync_directory()
    scandir = os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: scandir(path + "-denied" * str(path).endswith("locked")))
    assert (await sync_directory()).problems == ("locked can't be reached.",)
    monkeypatch.undo()
    assert await list_document_names(app, robin_id) == ["locked/a.md"]


async def test_corrupt_file_is_reported_and_other_files_are_read(app, robin_id, write_file, sync_directory):
    write_file("a.pdf", "%PDF-1.4 broken")
    write_file("b.md", BOILER_TEXT)
    report = await sync_directory()
    assert (report.added, len(report.problems)) == (1, 1)
    assert [bool(document.problem) for document in await app.workspace.list_documents(robin_id)] == [True, False]


async def test_add_directory_rejects_files_and_app_directories(app, robin_id, write_file, app_paths):
    for path in (write_file("a.md", BOILER_TEXT), app_paths.data, app_paths.data / "missing"):
        with pytest.raises(InputError):
            await app.workspace.add_directory(robin_id, path)


async def test_sync_does_not_restore_erased_text(app, robin_id, write_file, sync_directory):
    write_file("a.md", f"{BOILER_TEXT} The bins go out on Monday.")
    await sync_directory()
    await app.memories.erase_content(phrase="4711")
    write_file("a.md", f"Spare key under the pot. {BOILER_TEXT}")
    write_file("copy.md", BOILER_TEXT)
    await sync_directory()
    stored_text = " ".join(
        [await app.workspace.get_source_text(document.id) for document in await app.workspace.list_documents(robin_id)]
    )
    assert "Spare key" in stored_text
    assert "4711" not in stored_text


async def test_directory_is_private_to_persona_unless_shared(
    app, robin_id, write_file, notes_directory, sync_directory, recall_text
):
    other_persona = await app.personas.create_persona(PersonaProfile(name="Kai"))
    write_file("a.md", BOILER_TEXT)
    await sync_directory()
    assert "4711" in await recall_text("boiler code")
    assert "4711" not in await recall_text("boiler code", other_persona.id)
    await app.workspace.add_directory(None, notes_directory, watch=False)
    assert "4711" in await recall_text("boiler code", other_persona.id)


async def test_remove_directory_deletes_sources_and_is_undoable(app, robin_id, write_file, sync_directory, recall_text):
    path = write_file("a.md", BOILER_TEXT)
    await sync_directory()
    await app.workspace.remove_directory((await app.workspace.list_directories(robin_id))[0].id)
    assert (await recall_text("boiler code"), path.exists()) == ("", True)
    await app.undo()
    assert "4711" in await recall_text("boiler code")


async def test_watched_directory_syncs_new_files(app, robin_id, write_file, notes_directory):
    await app.workspace.add_directory(robin_id, notes_directory)
    app.start()
    await asyncio.sleep(0.5)

    async def write_and_list_documents():
        write_file("new/a.md", BOILER_TEXT)
        await asyncio.sleep(0.5)
        return await app.workspace.list_documents(robin_id)

    [document] = await wait_until(write_and_list_documents)
    with pytest.raises(InputError, match="would come back"):
        await app.workspace.remove_document(document.id)


async def set_volume(db, volume, *names):
    statement = update(SourceRow).where(col(SourceRow.name).in_(names)).values(volume=volume)
    await db.write(lambda tx: tx.exec(statement).close())


@pytest.mark.parametrize("remainder", ["nothing", "mount point", "stray file"])
async def test_unmounted_subdirectory_keeps_its_sources(
    app, app_db, robin_id, write_file, notes_directory, sync_directory, remainder
):
    for name in ("drive/a.md", "drive/deep/b.md", "deleted.md", "kept.md"):
        write_file(name, f"About {name}")
    await sync_directory()
    await set_volume(app_db, "another", "drive/a.md", "drive/deep/b.md")
    shutil.rmtree(notes_directory / "drive")
    (notes_directory / "deleted.md").unlink()
    if remainder != "nothing":
        (notes_directory / "drive").mkdir()
    if remainder == "stray file":
        write_file("drive/stray.md", "Not mounted.")
    for _ in range(2):
        [problem] = (await sync_directory()).problems
        assert problem.startswith(f"{notes_directory / 'drive'} can't be reached.")
    assert set(await list_document_names(app, robin_id)) - {"drive/stray.md"} == {
        "drive/a.md",
        "drive/deep/b.md",
        "kept.md",
    }


async def test_deletion_is_synced_after_drive_gets_new_device_id(app_db, write_file, sync_directory):
    write_file("a.md", BOILER_TEXT)
    deleted_path = write_file("b.md", "Gone soon.")
    await sync_directory()
    await set_volume(app_db, "another", "a.md", "b.md")
    deleted_path.unlink()
    assert await sync_directory() == SyncReport(unchanged=1, removed=1)
