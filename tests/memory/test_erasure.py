import asyncio
import json
import sqlite3
from contextlib import closing

import pytest
from sqlmodel import select

from companion.core.errors import InputError
from companion.core.types.memories import EntityKind, Evidence, MemoryKind
from companion.core.types.messages import Role
from companion.core.types.personas import PersonaProfile
from companion.memory.suppression.tombstones import load_tombstones
from companion.store.tables.entities import AliasRow, EntityRow
from companion.store.tables.imports import ChatRow
from companion.store.tables.memories import MemoryRow
from companion.store.tables.messages import MessageRow
from companion.store.tables.personas import PersonaRow
from companion.store.tables.segments import SegmentRow, VectorRow
from companion.store.tables.sources import SourceRow
from tests.support.consolidation import make_extracted_item
from tests.support.memories import insert_memory, insert_message, list_redacted_texts, load_memories
from tests.support.polling import wait_until
from tests.support.services import get_db

BACKUP_NAME = "2020-01-01_000000_asked.db"
DOCUMENT = "I keep bees. Zorblax owes me money.\nThe hives are blue."


@pytest.fixture
def db(app_db):
    return app_db


def find_files_containing(paths, needle):
    fold = (lambda data: data) if isinstance(needle, bytes) else bytes.lower
    needle = needle if isinstance(needle, bytes) else needle.encode()
    return sorted(path.name for path in paths.data.rglob("*") if path.is_file() and needle in fold(path.read_bytes()))


async def create_backup(app):
    app.paths.backups.mkdir(exist_ok=True)
    path = app.paths.backups / BACKUP_NAME

    def copy_database(connection):
        with closing(sqlite3.connect(path)) as backup:
            connection.backup(backup)

    await get_db(app).run_outside_transaction(copy_database)
    return path


def read_backup_messages(path):
    with closing(sqlite3.connect(path)) as backup:
        return [text for (text,) in backup.execute("SELECT text FROM message ORDER BY id")]


async def test_erase_phrase_removes_it_from_all_data_files(app, db, robin_id, run_turn, model):
    kit = (
        await app.personas.create_persona(PersonaProfile(name="Kit", about_user="Sam is kind. Sam knows Zorblax."))
    ).id
    model.replies.append("Tell me more about ZORBLAX.")
    await run_turn("My friend Zorblax is a welder")
    await run_turn("Lovely weather")
    await insert_memory(db, kit, "Fears Zorblax", importance=9)
    edited_memory = await app.memories.create_memory(robin_id, "Zorblax has my ladder")
    await app.memories.edit_memory(edited_memory.id, text="A neighbour has my ladder")
    await app.memories.create_memory(robin_id, "- Zorblax welds\n- Teo bakes", kind=MemoryKind.TOPIC, title="Friends")
    await app.memories.trash_memories([await insert_memory(db, robin_id, "Zorblax lied once")])
    await app.chat.open(robin_id).save_draft("and zorblax said")

    def insert_related_rows(tx):
        entity = tx.insert(EntityRow(persona_id=robin_id, kind=EntityKind.PERSON, name="Zorblax"))
        tx.add(AliasRow(entity_id=entity.id, text="Zorblax"))
        tx.add(EntityRow(persona_id=robin_id, kind=EntityKind.PERSON, name="Teo", description="Brother of Zorblax."))
        tx.add(ChatRow(persona_id=robin_id, title="About Zorblax", key="tavern Zorblax"))
        tx.add(SourceRow(persona_id=robin_id, name="zorblax.txt", text=DOCUMENT, changed_at=tx.now))
        tx.get(PersonaRow, robin_id).mood_user_seemed = "cross with Zorblax"

    await db.write(insert_related_rows)
    await app.search.drain_index_queue()
    backup = await create_backup(app)
    (app.paths.logs / "companion.log.1").write_text("failed on Zorblax\n")
    assert {BACKUP_NAME, "companion.log.1"} < set(find_files_containing(app.paths, "zorblax"))

    preview = await app.memories.preview_erasure(phrase="zorblax")
    before = await load_memories(db)
    await app.memories.erase_content(phrase="zorblax")

    assert find_files_containing(app.paths, "zorblax") == []
    assert len(preview.messages) == 4
    assert {entry.key.row_id for entry in preview.memories} == set(before) - set(await load_memories(db))
    assert {"A neighbour has my ladder", "- Teo bakes"} <= {entry.text for entry in (await load_memories(db)).values()}
    assert await list_redacted_texts(db) == read_backup_messages(backup) == ["Lovely weather", "I see."]
    assert (await app.personas.get_persona(kit)).profile.about_user == "Sam is kind."
    assert app.undo_state.undo is None
    await run_turn("Still there?")
    assert "Lovely weather" in model.last_prompt


async def test_erase_removes_vector_from_store_and_index(app, db, robin_id):
    await insert_message(db, robin_id, "My friend Zorblax is a welder")
    await insert_message(db, robin_id, "Lovely weather")
    await app.search.drain_index_queue()
    query = select(VectorRow.meaning).join(SegmentRow).where(SegmentRow.message_id == 1)
    vector = await db.read(lambda db: db.exec(query).one())
    old_index = {path for path in app.paths.index.rglob("*") if path.is_file() and path.parent != app.paths.index}
    assert find_files_containing(app.paths, vector)

    await app.memories.erase_content(phrase="Zorblax")
    await app.search.drain_index_queue()
    assert find_files_containing(app.paths, vector) == []
    assert not any(path.exists() for path in old_index)
    assert [hit.text for hit in await app.search.recall_hits(robin_id, "weather")] == ["Lovely weather"]


@pytest.mark.parametrize("from_trash", [False, True])
async def test_erase_memory_removes_versions_evidence_and_occurrences(app, db, robin_id, from_trash):
    old_id = await insert_memory(db, robin_id, "Works at Quorvex", quote="I got a job at Quorvex")
    job_id = await insert_memory(db, robin_id, "Was fired by Quorvex", quote="Quorvex sacked me", supersedes=old_id)
    await insert_message(db, robin_id, "Quorvex did not deserve you.", Role.PERSONA)
    await insert_memory(
        db, robin_id, "Quorvex weighs on Sam", kind=MemoryKind.THOUGHT, evidence=(Evidence(basis_id=job_id),)
    )
    unrelated_id = await insert_memory(db, robin_id, "I like tea")
    await insert_message(db, robin_id, "Hello again")
    await insert_message(db, robin_id, "Any word from Quorvex?", Role.PERSONA)
    await create_backup(app)
    await app.memories.edit_memory(job_id, text="Was let go by Quorvex")
    await app.memories.trash_memories([job_id] if from_trash else [])

    preview = await app.memories.preview_erasure(memory_ids=[job_id])
    assert (len(preview.messages), len(preview.memories)) == (4, 3)
    await app.memories.erase_content(memory_ids=[job_id])
    assert find_files_containing(app.paths, "quorvex") == []
    assert list(await load_memories(db)) == [unrelated_id]


async def test_erase_short_message_preserves_identical_messages(app, db, robin_id):
    first = await insert_message(db, robin_id, "Yes")
    await insert_message(db, robin_id, "Yes")
    await app.memories.erase_content(message_ids=[first])
    assert await list_redacted_texts(db) == ["Yes"]


async def test_erase_cascades_to_memory_requiring_all_evidence(app, db, robin_id):
    evidence = [
        Evidence(quote=text, message_id=await insert_message(db, robin_id, text))
        for text in ("I paint", "Only for Zorblax")
    ]
    memory_id = await insert_memory(db, robin_id, "Paints, though only for one friend", evidence=tuple(evidence))
    await db.write(lambda tx: setattr(tx.get(MemoryRow, memory_id), "messages", 2))
    assert [entry.key.row_id for entry in (await app.memories.preview_erasure(phrase="Zorblax")).memories] == [
        memory_id
    ]
    await app.memories.erase_content(phrase="Zorblax")
    assert await load_memories(db) == {}


async def test_erase_removes_text_present_only_in_backup(app, db, robin_id):
    message = await insert_message(db, robin_id, "Zorblax again")
    await create_backup(app)
    await app.chat.open(robin_id).delete_message(message)
    assert (await app.memories.preview_erasure(phrase="Zorblax")).is_empty
    await app.memories.erase_content(phrase="Zorblax")
    assert find_files_containing(app.paths, "zorblax") == []


async def test_erase_adds_tombstones_for_messages_and_sentences(app, db, robin_id):
    await insert_message(db, robin_id, "Zorblax is a welder")
    await db.write(lambda tx: tx.add(SourceRow(persona_id=robin_id, name="me", text=DOCUMENT, changed_at=tx.now)))
    await app.memories.erase_content(phrase="Zorblax")
    tombstone_set = await db.read(load_tombstones)
    assert tombstone_set.is_erased("Zorblax is a welder")
    assert not tombstone_set.is_erased("Teo is a welder")
    assert tombstone_set.remove_erased_sentences(DOCUMENT).split() == "I keep bees. The hives are blue.".split()  # noqa: SIM905


async def test_reimport_does_not_restore_erased_text(app, db, robin_id, tmp_path):
    messages = [("Sam", "My brother Zorblax is a welder."), ("Robin", "Nice."), ("Sam", "I like tea.")]
    lines = [
        {"speaker": name, "text": text, "time": f"2025-03-01T10:0{i}:00Z"} for i, (name, text) in enumerate(messages)
    ]
    (tmp_path / "chat.jsonl").write_text("\n".join(map(json.dumps, lines)))
    (tmp_path / "notes.md").write_text(DOCUMENT)
    files = [tmp_path / "chat.jsonl", tmp_path / "notes.md"]
    await app.imports.import_files(files, robin_id, me="Sam")
    assert (await app.memories.preview_erasure(phrase="Zorblax")).memories
    await app.memories.erase_content(phrase="Zorblax")
    for persona in (robin_id, (await app.personas.create_persona(PersonaProfile(name="Kit"))).id):
        await app.imports.import_files(files, persona, me="Sam")
    assert find_files_containing(app.paths, "zorblax") == []
    assert await list_redacted_texts(db) == ["Nice.", "I like tea."] * 2


async def test_streaming_turn_does_not_store_erased_text(app, robin_id, model):
    model.replies.append(["Ah, ", gate := asyncio.Event(), "Zorblax!"])
    chat = app.chat.open(robin_id)
    await chat.send_message("My brother Zorblax is a welder")
    while not model.requests:
        await asyncio.sleep(0.01)
    await app.memories.erase_content(phrase="Zorblax")
    gate.set()
    await chat.wait_until_idle()
    assert find_files_containing(app.paths, "zorblax") == []


async def test_interrupted_erase_is_completed_in_background(app, db, robin_id):
    await insert_message(db, robin_id, "Zorblax is a welder")
    await create_backup(app)
    await app.memories.start_erasure(phrase="Zorblax")
    assert len(find_files_containing(app.paths, "zorblax")) == 1
    await app.run_pending_work()
    assert find_files_containing(app.paths, "zorblax") == []


async def test_erasing_internal_labels_preserves_metadata(app, db, robin_id, run_turn):
    await run_turn("Hello there")
    for phrase in ("turn", "chat", "live", "user", "prompt", "whole"):
        await app.memories.erase_content(phrase=phrase)
    assert len(await app.chat.list_traces(robin_id, 5)) == 1
    await run_turn("Hello again")
    assert len(await db.read(lambda db: db.exec(select(MessageRow)).all())) == 4


@pytest.mark.parametrize("phrase", ["", "  ", "."])
async def test_erase_rejects_empty_phrase(app, phrase):
    with pytest.raises(InputError, match="Type the words"):
        await app.memories.erase_content(phrase=phrase)


async def test_consolidation_finishing_after_erase_stores_no_erased_text(app, robin_id, run_turn, model):
    for text in ("I collect Zorblax crystals", "I keep bees"):
        await run_turn(text)
    answer = {"memories": [make_extracted_item("Zorblax is nice")], "subjects": ["Zorblax rocks"]}
    model.structured_responses.append([gate := asyncio.Event(), answer])
    task = asyncio.create_task(app.consolidation.consolidate_now(robin_id))
    await wait_until(lambda: not model.structured_responses)
    await app.memories.erase_content(phrase="Zorblax")
    gate.set()
    await task
    assert find_files_containing(app.paths, "zorblax") == []
