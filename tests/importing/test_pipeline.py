import asyncio
from datetime import timedelta
from importlib import import_module
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations

from companion.core.errors import InputError
from companion.core.events import BackgroundFailure
from companion.core.types.imports import ImportAnswers
from companion.core.types.messages import Role, SessionState
from companion.importing.batches import BATCH_MESSAGES
from companion.store.sql import execute_sql
from companion.store.tables.imports import ChatRow, FingerprintRow
from companion.store.tables.memories import MemoryRow
from companion.store.tables.messages import MessageRow, SessionRow
from companion.store.tables.personas import LoreRow
from tests.importing.readers.test_services import DISCORD, TELEGRAM
from tests.importing.samples import (
    START_TIME,
    build_chatgpt_chat,
    build_conversation,
    build_node,
    build_tavern_chat,
    build_transcript,
    fetch_rows,
    ignore_progress,
    write_file,
    write_zip,
)
from tests.support.services import get_db


@pytest.fixture
def import_chat(app, robin_id, tmp_path):
    async def import_content(content, name="chat.txt", **options):
        return await app.imports.import_files([write_file(tmp_path / name, content)], robin_id, **options)

    return import_content


async def fetch_message_texts(app):
    return [row.text for row in await fetch_rows(app, MessageRow)]


def build_whatsapp_chat(*entries):
    return "".join(f"15/03/2024, 18:{entry}\n" for entry in entries)


async def test_import_supports_recall_and_detection_without_chat_model(app, robin_id, import_chat):
    report = await import_chat(build_transcript("I'm allergic to peanuts.", "I'm allergic to cats and I live in Oslo."))
    assert report.summary == "Imported 2 messages in 1 chat."
    hit = (await app.search.recall_hits(robin_id, "peanuts"))[0]
    assert (hit.imported_ids, hit.time) == (("t0",), START_TIME)
    assert [(row.text, row.pin) for row in await fetch_rows(app, MemoryRow)] == [("I'm allergic to peanuts.", "safety")]
    assert await app.chat.open(robin_id).list_messages() == []


async def test_preview_does_not_write_to_store(app, robin_id, tmp_path):
    path = write_file(tmp_path / "a.jsonl", build_transcript("a", "b", "c", step=timedelta(days=1)))
    (summary,) = (await app.imports.preview_import([path], None, ignore_progress)).services
    assert (summary.chat_count, summary.message_count, summary.session_count, summary.user_speaker) == (1, 3, 3, "Sam")
    assert (summary.first_time, summary.last_time) == (START_TIME, START_TIME + timedelta(days=2))
    assert [(item.name, item.message_count) for item in summary.participants] == [("Sam", 2), ("Ana", 1)]
    assert await fetch_message_texts(app) == await app.imports.list_imports() == []


@pytest.mark.parametrize(
    ("content", "options", "roles"),
    [
        (build_transcript("a", "b"), {"me": "ana", "as_persona": "Sam"}, "persona user"),
        (build_transcript("a", "b"), {"me": ""}, "other other"),
        ([build_chatgpt_chat("A", "a", "b")], {"me": "Sam"}, "user persona"),
        ([build_chatgpt_chat("A", "a", "b")], {"as_persona": ""}, "user other"),
        (TELEGRAM, {}, "user other other"),
        (TELEGRAM, {"me": "Deleted account"}, "other user other"),
        (DISCORD, {"me": "user11"}, "other user other"),
    ],
)
async def test_speakers_are_mapped_to_roles(app, import_chat, content, options, roles):
    await import_chat(content, **options)
    assert [row.role for row in await fetch_rows(app, MessageRow)] == roles.split()


async def test_ambiguous_speaker_or_date_order_raises(app, import_chat):
    chat = "1/2/24, 09:00 - Bo: hello\n1/2/24, 09:01 - Ana: hi\n"
    for options, question in [
        ({}, "which speaker is you: Bo, Ana"),
        ({"me": "Cy"}, "Nobody in the file is called Cy"),
        ({"me": "Bo", "as_persona": "Bo"}, "both"),
        ({"me": "Bo"}, "1/2/24"),
    ]:
        with pytest.raises(InputError, match=question):
            await import_chat(chat, **options)
    assert await app.imports.list_imports() == []
    await import_chat(chat, me="Bo", day_first=False)
    assert (await fetch_rows(app, MessageRow))[0].time.month == 1


async def test_sessions_split_at_idle_gap_with_held_state(app, import_chat, model):
    await import_chat(build_whatsapp_chat("00 - Sam: a", "20 - Ana: b", "55 - Sam: c"))
    await import_chat(build_whatsapp_chat("00 - Sam: a", "20 - Ana: b", "55 - Sam: c", "56 - Ana: d"))
    await app.run_pending_work()
    assert [(row.messages, row.state) for row in await fetch_rows(app, SessionRow)] == [(2, SessionState.HELD)] * 2


async def test_later_export_adds_only_new_messages(app, import_chat, clock):
    await import_chat(build_whatsapp_chat("00 - Sam: hi", "01 - +44 77: ok", "01 - +44 77: ok"), "one.txt")
    clock.timezone = ZoneInfo("Asia/Tokyo")
    later_export = build_whatsapp_chat("00 - Sam: hi", "01 - Ana: ok", "01 - Ana: ok", "01 - Ana: ok", "02 - Sam: bye")
    assert (
        await import_chat(later_export, "two.txt")
    ).summary == "Imported 2 messages in 1 chat. 3 messages were here already."
    assert (await import_chat(later_export, "three.txt")).import_id is None
    assert await fetch_message_texts(app) == ["hi", "ok", "ok", "ok", "bye"]
    assert (len(await fetch_rows(app, ChatRow)), len(await app.imports.list_imports())) == (1, 2)


async def test_identical_message_in_two_chats_is_not_deduplicated(app, import_chat):
    await import_chat(build_whatsapp_chat("00 - Sam: Happy new year", "01 - Ana: thanks"), "ana.txt")
    await import_chat(build_whatsapp_chat("00 - Sam: Happy new year", "02 - Bo: cheers"), "bo.txt")
    assert (len(await fetch_message_texts(app)), len(await fetch_rows(app, ChatRow))) == (4, 2)


async def test_edited_message_with_stable_id_is_deduplicated(app, import_chat):
    await import_chat([build_chatgpt_chat("A", "a", "b")])
    await import_chat([build_chatgpt_chat("A", "a!", "b", "c"), build_chatgpt_chat("B", "a")])
    assert await fetch_message_texts(app) == ["a", "b", "c", "a"]


def build_linear_conversation(name, *turns):
    """Build a ChatGPT conversation from `turns`, each a (message id, text) pair."""
    parents = ["root", *(key for key, _ in turns)]
    return build_conversation(name, *(build_node(key, parents[n], "user", text) for n, (key, text) in enumerate(turns)))


@pytest.mark.parametrize("single_import", [True, False])
async def test_branched_chatgpt_chat_adds_only_divergent_messages(app, import_chat, single_import):
    hello, goats, bees, again = zip((str(UUID(int=n)) for n in range(4)), ("Hi", "Goats?", "Bees?", "Hi"), strict=True)
    chats = [
        build_linear_conversation("Farm", hello, goats),
        build_linear_conversation("Branch", hello, bees),
        build_linear_conversation("Other", again),
    ]
    if not single_import:
        await import_chat(chats[:1])
    await import_chat(chats)
    assert (await import_chat(chats[::-1])).added_count == 0
    assert await fetch_message_texts(app) == ["Hi", "Goats?", "Bees?", "Hi"]
    assert [row.title for row in await fetch_rows(app, ChatRow)] == ["Farm", "Branch", "Other"]


async def list_texts_by_chat(app):
    """Also check that each session's chat and size match its messages."""
    messages = await fetch_rows(app, MessageRow)
    for session in await fetch_rows(app, SessionRow):
        assert [row.chat_id for row in messages if row.session_id == session.id] == [session.chat_id] * session.messages
    return {
        chat.title: [row.text for row in messages if row.chat_id == chat.id] for chat in await fetch_rows(app, ChatRow)
    }


@pytest.mark.parametrize("target", ["chat", "import"])
@pytest.mark.parametrize("service", ["chatgpt", "tavern"])
async def test_removal_moves_shared_messages_to_remaining_branch(app, import_chat, monkeypatch, service, target):
    monkeypatch.setattr("companion.importing.batches.BATCH_MESSAGES", 2)
    monkeypatch.setattr("companion.importing.removal.REMOVAL_BATCH_SIZE", 2)
    allergy = "I'm allergic to peanuts."
    chats = {"Farm": [allergy, "b", "c", "d"], "Short": [allergy, "x"], "Long": [allergy, "b", "c", "y"]}
    import_ids = {}

    async def import_branch(title):
        turns = [(str(UUID(int=ord(text[0]))), text) for text in chats[title]]
        content = (
            build_tavern_chat(*chats[title]) if service == "tavern" else [build_linear_conversation(title, *turns)]
        )
        return await import_chat(content, f"{title}.jsonl")

    async def remove_branch(title):
        if target == "import":
            await app.imports.remove_import(import_ids[title], ignore_progress)
        else:
            (chat_id,) = (row.id for row in await fetch_rows(app, ChatRow) if row.title == title)
            await app.imports.remove_chat(chat_id, ignore_progress)
        return await list_texts_by_chat(app)

    for title in chats:
        import_ids[title] = (await import_branch(title)).import_id
    memory_ids = [row.id for row in await fetch_rows(app, MemoryRow)]
    assert await remove_branch("Farm") == {"Short": [allergy, "x"], "Long": ["b", "c", "y"]}
    assert await remove_branch("Short") == {"Long": chats["Long"]}
    assert [row.id for row in await fetch_rows(app, MemoryRow)] == memory_ids
    assert (await import_branch("Long")).added_count == 0
    assert await remove_branch("Long") == {}
    assert await fetch_rows(app, MemoryRow) == await fetch_rows(app, FingerprintRow) == []


async def test_removing_branch_keeps_original_chat(app, import_chat):
    await import_chat(build_tavern_chat("a", "b", "c"), "main.jsonl")
    report = await import_chat(build_tavern_chat("a", "b", "x"), "branch.jsonl")
    await app.imports.remove_import(report.import_id, ignore_progress)
    assert await list_texts_by_chat(app) == {"main": ["a", "b", "c"]}


async def test_migration_links_fingerprints_so_that_reimport_protects_branch(app, import_chat):
    await import_chat(build_tavern_chat("a", "b", "c"), "main.jsonl")
    await import_chat(build_tavern_chat("a", "b", "x"), "branch.jsonl")

    def rerun_migration(tx):
        execute_sql(tx, "DELETE FROM fingerprint WHERE chat_id != (SELECT chat_id FROM message WHERE id = message_id)")
        execute_sql(tx, "DROP INDEX ix_fingerprint_message_id")
        execute_sql(tx, "ALTER TABLE fingerprint DROP COLUMN message_id")
        with Operations.context(MigrationContext.configure(tx.connection())):
            import_module("companion.store.migrations.versions.0010_shared_messages").upgrade()

    await get_db(app).write(rerun_migration)
    assert (await import_chat(build_tavern_chat("a", "b", "x"), "branch.jsonl")).import_id is None
    await app.imports.remove_chat((await fetch_rows(app, ChatRow))[0].id, ignore_progress)
    assert await list_texts_by_chat(app) == {"branch": ["a", "b", "x"]}


async def test_per_chat_message_ids_do_not_collide(app, import_chat):
    await import_chat(
        [
            build_linear_conversation("Farm", ("1", "Hi"), ("2", "Goats?")),
            build_linear_conversation("Hive", ("1", "Hi"), ("2", "Bees?")),
        ]
    )
    assert await fetch_message_texts(app) == ["Hi", "Goats?", "Hi", "Bees?"]


async def test_reimport_skips_deleted_and_erased_messages(app, robin_id, import_chat):
    chat = build_transcript("My code word is zebrafish.", "fine", "regret")
    report = await import_chat(chat)
    await app.chat.open(robin_id).delete_message((await fetch_rows(app, MessageRow))[2].id)
    await import_chat(chat)
    assert "regret" not in await fetch_message_texts(app)
    await app.memories.erase_content(phrase="zebrafish")
    await app.imports.remove_import(report.import_id, ignore_progress)
    assert "1 that you erased stays out" in (await import_chat(chat)).summary
    assert await fetch_message_texts(app) == ["fine", "regret"]


async def test_cancelled_import_resumes_after_restart(app, open_app, robin_id, tmp_path):
    message_texts = [f"line {n % 7}" for n in range(2 * BATCH_MESSAGES + 9)]
    paths = [write_file(tmp_path / "a b#é.jsonl", build_transcript(*message_texts))]
    preview = await app.imports.preview_import(paths, None, ignore_progress)
    answers = ImportAnswers(me={"Transcript": "Ana"})
    task = asyncio.create_task(app.imports.start_import(paths, robin_id, preview, answers, lambda _: task.cancel()))
    with pytest.raises(asyncio.CancelledError):
        await task
    await app.close()

    app, problems = await open_app(), []
    app.events.subscribe(BackgroundFailure, problems.append)
    await app.imports.loops[0].run_once()
    assert "isn't finished" in problems[0].message
    (record,) = await app.imports.list_imports()
    assert (record.finished, record.resumable, record.message_count) == (False, True, BATCH_MESSAGES)
    await app.imports.resume_import(record.id, ignore_progress)
    assert await fetch_message_texts(app) == message_texts
    assert (await fetch_rows(app, MessageRow))[-2].role is Role.USER
    assert [item.finished for item in await app.imports.list_imports()] == [True]


async def test_remove_import_deletes_only_its_rows(app, robin_id, import_chat, run_turn):
    await run_turn("I have a dog called Rex.")
    tables = (MessageRow, SessionRow, MemoryRow, ChatRow, FingerprintRow)
    before = [[row.id for row in await fetch_rows(app, table)] for table in tables]
    chat = build_transcript("I'm allergic to peanuts.", *["ok"] * BATCH_MESSAGES)
    report = await import_chat(chat)
    (imported_chat,) = await app.imports.list_chats(robin_id)
    await app.imports.continue_chat(imported_chat.id)
    await app.imports.remove_import(report.import_id, ignore_progress)
    assert [[row.id for row in await fetch_rows(app, table)] for table in tables] == before
    assert not any("peanuts" in hit.text for hit in await app.search.recall_hits(robin_id, "peanuts"))
    assert await app.imports.list_imports() == []
    assert app.undo_state.undo is None
    await import_chat(chat)
    assert "I'm allergic to peanuts." in [row.text for row in await fetch_rows(app, MemoryRow)]


@pytest.mark.parametrize("target", ["import", "chat", "document", "folder", "file"])
async def test_removal_clears_content_from_prompt_traces(app, robin_id, run_turn, tmp_path, target):
    secret_text = "The boiler code is 4711."
    path = write_file(
        tmp_path / "notes" / "a.txt", build_transcript(secret_text) if target in ("import", "chat") else secret_text
    )
    report = await app.imports.import_files([path.parent if target in ("folder", "file") else path], robin_id, me="Sam")
    await run_turn("What is the boiler code?")
    assert "4711" in repr(await app.chat.list_traces(robin_id))
    if target == "import":
        await app.imports.remove_import(report.import_id, ignore_progress)
    elif target == "chat":
        await app.imports.remove_chat((await app.imports.list_chats(robin_id))[0].id, ignore_progress)
    elif target == "document":
        await app.workspace.remove_document((await app.workspace.list_documents(robin_id))[0].id)
    elif target == "file":
        path.rename(path.with_name("b.txt")).write_text("Nothing of note.")
        await app.imports.import_files([path.parent], robin_id)
    else:
        await app.workspace.remove_directory((await app.workspace.list_directories(robin_id))[0].id)
    assert "4711" not in repr(await app.chat.list_traces(robin_id))


async def test_removing_earlier_import_keeps_later_messages(app, robin_id, import_chat):
    first = await import_chat([build_chatgpt_chat("A", "a", "b")])
    await import_chat([build_chatgpt_chat("A", "a", "b", "c")])
    await app.imports.remove_import(first.import_id, ignore_progress)
    assert await fetch_message_texts(app) == ["c"]
    assert [row.messages for row in await fetch_rows(app, SessionRow)] == [1]


async def test_continued_chat_appears_in_prompt(app, robin_id, import_chat, run_turn, model):
    await run_turn("before")
    await import_chat([build_chatgpt_chat("A", "Plan my trip", "Start in Porto")])
    (chat,) = await app.imports.list_chats(robin_id)
    for _ in range(2):
        await app.imports.continue_chat(chat.id)
    await run_turn("and then?")
    messages = await app.chat.open(robin_id).list_messages()
    assert [message.text for message in messages[2:5]] == ["Plan my trip", "Start in Porto", "and then?"]
    assert not any(message.version_ids for message in messages)
    assert (model.requests[-1].messages[-2].role, model.requests[-1].messages[-2].text) == (
        "assistant",
        "Start in Porto",
    )
    assert (await app.imports.list_chats(robin_id))[0].continued


async def test_role_play_import_creates_persona_and_deduplicates_branches(app, robin_id, import_chat):
    first = await import_chat(build_tavern_chat("I'm allergic to silver.", "Noted, wolf."), "main.jsonl")
    await import_chat(build_tavern_chat("I'm allergic to silver.", "Noted, wolf.", "Run!"), "branch.jsonl")
    sera = await app.personas.get_current_persona()
    assert (sera.name, sera.profile.role_play, sera.id) == ("Sera", True, first.persona_id)
    assert [row.persona_id for row in await fetch_rows(app, MessageRow)] == [sera.id] * 3
    assert {row.subject for row in await fetch_rows(app, MemoryRow)} <= {"story"}


async def test_character_is_not_merged_into_non_role_play_persona(app, robin_id, import_chat):
    for _ in range(2):
        await import_chat(build_tavern_chat("a", "b", character="Robin"))
    assert [item.name for item in await app.personas.list_personas()] == ["Robin", "Robin 2"]
    assert await app.imports.list_chats(robin_id) == []


async def test_card_lore_and_chats_are_imported_and_removed_together(app, robin_id, tmp_path):
    files = {
        "chats/1.jsonl": build_tavern_chat("a", "b"),
        "a-world.json": {"entries": {"0": {"key": ["glade"], "content": "It is safe."}}},
        "sera.json": {"name": "Sera", "description": "A guardian.", "first_mes": "Wake up."},
    }
    report = await app.imports.import_files([write_zip(tmp_path / "all.zip", files)], robin_id)
    assert [item.profile.identity for item in await app.personas.list_personas()][1:] == ["A guardian."]
    assert {row.persona_id for table in (MessageRow, LoreRow) for row in await fetch_rows(app, table)} == {
        report.persona_id
    }
    assert await fetch_message_texts(app) == ["a", "b"]
    await app.imports.remove_import(report.import_id, ignore_progress)
    assert [item.name for item in await app.personas.list_personas()] == ["Robin"]
    assert await fetch_rows(app, LoreRow) == []


async def test_remove_import_keeps_persona_with_user_messages(app, import_chat, run_turn):
    report = await import_chat(build_tavern_chat("a", "b"))
    await run_turn("still there?", report.persona_id)
    await app.imports.remove_import(report.import_id, ignore_progress)
    assert [item.name for item in await app.personas.list_personas()] == ["Robin", "Sera"]


async def test_documents_and_directories_are_added_and_removed_with_import(app, robin_id, tmp_path):
    write_file(tmp_path / "notes/boiler.md", "The boiler is serviced in May.")
    paths = [
        tmp_path / "notes",
        write_file(tmp_path / "lease.txt", "The lease ends in June."),
        write_zip(tmp_path / "docs.zip", {"../../bike.md": "The bike lock opens with a key."}),
    ]
    report = await app.imports.import_files(paths, robin_id)
    assert sorted(item.name for item in await app.workspace.list_documents(robin_id)) == [
        "bike.md",
        "boiler.md",
        "lease.txt",
    ]
    assert "June" in (await app.search.recall_hits(robin_id, "When does the lease end?"))[0].text
    assert (await app.imports.import_files(paths, robin_id)).import_id is None
    await app.imports.remove_import(report.import_id, ignore_progress)
    assert await app.workspace.list_documents(robin_id) == await app.workspace.list_directories(robin_id) == []
