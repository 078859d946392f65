import json
import sqlite3
import zipfile
from contextlib import closing

import pytest

from companion.core.errors import CompanionError, InputError
from companion.core.paths import AppPaths
from companion.core.types.personas import PersonaProfile
from companion.importing.export.full_backup import MANIFEST_NAME
from companion.store.tables.messages import MessageRow
from tests.importing.samples import build_chatgpt_chat, fetch_rows, write_file, write_zip

BACKUP_TABLES = (
    "persona",
    "session",
    "message",
    "memory",
    "evidence",
    "chat",
    "fingerprint",
    "import_run",
    "tombstone",
)


@pytest.fixture
def populated_store(runner, app, robin_id, run_turn, tmp_path):
    runner.run(run_turn("I'm allergic to peanuts.\u2028<img src=x> ![a](http://b.test/c) "))
    runner.run(
        app.imports.import_files(
            [write_file(tmp_path / "c.json", [build_chatgpt_chat("Trip", "Plan Porto", "```\nopen")])], robin_id
        )
    )


@pytest.fixture
def backup_path(runner, app, robin_id, populated_store, tmp_path):
    app.settings.update_section("chat", url="http://sam:hunter2@localhost/v1?key=sk-1")
    runner.run(app.imports.export_data(tmp_path / "all.zip", robin_id))
    return tmp_path / "all.zip"


@pytest.fixture
def new_app(runner, open_app, tmp_path):
    return runner.run(open_app(AppPaths.from_directory(tmp_path / "new")))


def dump_tables(app):
    with closing(sqlite3.connect(app.paths.database)) as connection:
        return {table: connection.execute(f"SELECT * FROM {table}").fetchall() for table in BACKUP_TABLES}


async def test_exported_transcript_reimports_only_into_other_store(app, robin_id, populated_store, new_app, tmp_path):
    path = tmp_path / "out.jsonl"
    await app.imports.export_data(path, robin_id)
    records = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
    assert [(item["speaker"], item["role"]) for item in records] == [
        ("You", "user"),
        ("ChatGPT", "persona"),
        ("Sam", "user"),
        ("Robin", "persona"),
    ]
    assert (await app.imports.import_files([path], robin_id)).added_count == 0
    await new_app.imports.import_files([path], (await new_app.personas.resolve_persona(None)).id)
    original, restored = [
        sorted(
            (row.role, row.time, row.text.strip())
            for row in await fetch_rows(item, MessageRow)
            if row.chat_id or item is app
        )
        for item in (app, new_app)
    ]
    assert original == restored


async def test_markdown_export_lists_memories_and_escapes_html(app, robin_id, populated_store, tmp_path):
    from markdown_it import MarkdownIt

    await app.imports.export_data(tmp_path / "out.md", robin_id)
    html = MarkdownIt().render((tmp_path / "out.md").read_text("utf-8"))
    assert (
        html.index("<h3>Facts</h3>") < html.index("allergic") < html.index("<h2>Trip") < html.index("<h2>Conversation")
    )
    assert "<img" not in html


async def test_full_backup_restores_over_unmodified_starter(app, robin_id, backup_path, new_app):
    starter = await new_app.personas.resolve_persona(None)
    await new_app.search.drain_index_queue()
    await new_app.search.recall_hits(starter.id, "hello there")
    await new_app.imports.import_files([backup_path], starter.id)
    assert dump_tables(new_app) == dump_tables(app)
    assert (await new_app.personas.get_current_persona()).name == "Robin"
    original, restored = [
        await item.search.recall_hits(robin_id, "Am I allergic to anything?") for item in (app, new_app)
    ]
    assert "peanuts" in restored[0].text
    assert [(hit.text, hit.score) for hit in restored] == [(hit.text, pytest.approx(hit.score)) for hit in original]
    assert (new_app.settings.current.user.name, new_app.settings.current.chat.url) == ("Sam", "http://localhost/v1")

    await new_app.memories.create_memory(robin_id, "I keep bees.")
    assert (await new_app.search.recall_hits(robin_id, "bees"))[0].text == "I keep bees."
    await new_app.undo()
    assert "I keep bees." not in [hit.text for hit in await new_app.search.recall_hits(robin_id, "bees")]
    assert not list(new_app.paths.data.glob("*scratch*"))


@pytest.mark.parametrize("data_kind", ["persona", "memory"])
async def test_restore_rejects_store_with_user_data(backup_path, new_app, data_kind):
    starter = await new_app.personas.resolve_persona(None)
    await (
        new_app.personas.create_persona(PersonaProfile(name="Mine"))
        if data_kind == "persona"
        else new_app.memories.create_memory(starter.id, "x y")
    )
    before = dump_tables(new_app)
    with pytest.raises(InputError, match="would replace"):
        await new_app.imports.import_files([backup_path], starter.id)
    assert dump_tables(new_app) == before


@pytest.mark.parametrize(
    "corrupt", [lambda store: store[: len(store) // 2], lambda _: b"", lambda _: b"not a store" * 99]
)
async def test_corrupt_backup_leaves_store_unchanged(backup_path, new_app, tmp_path, corrupt):
    with zipfile.ZipFile(backup_path) as archive:
        files = {MANIFEST_NAME: archive.read(MANIFEST_NAME), "companion.db": corrupt(archive.read("companion.db"))}
    starter = await new_app.personas.resolve_persona(None)
    before = dump_tables(new_app)
    with pytest.raises(CompanionError, match="The backup is damaged"):
        await new_app.imports.import_files([write_zip(tmp_path / "bad.zip", files)], starter.id)
    assert dump_tables(new_app) == before


async def test_full_backup_excludes_deleted_persona(app, robin_id, run_turn, tmp_path):
    other = await app.personas.create_persona(PersonaProfile(name="Kit"))
    await run_turn("zebrafish", other.id)
    await app.personas.delete_persona(other.id)
    await app.imports.export_data(tmp_path / "all.zip", robin_id)
    with zipfile.ZipFile(tmp_path / "all.zip") as archive:
        assert b"zebrafish" not in archive.read("companion.db")


@pytest.mark.parametrize(("name", "cause"), [("out.pdf", "End the name in"), ("absent/out.md", "can't be written")])
async def test_export_error_names_cause(app, robin_id, tmp_path, name, cause):
    with pytest.raises(CompanionError, match=cause):
        await app.imports.export_data(tmp_path / name, robin_id)
