"""Each part of the input is read or reported, and only the user's own words become facts about them."""

import pytest

from companion.core.errors import InputError
from companion.core.types.memories import MemoryStatus
from companion.store.tables.memories import MemoryRow
from companion.store.tables.messages import MessageRow
from companion.store.tables.sources import SourceRow
from tests.importing.readers.exports import build_exports
from tests.importing.samples import build_tavern_chat, build_transcript, fetch_rows, parse_files, write_file, write_zip

DIARY = "2024-05-02 07:00 - Run: 5 km\n\nThe knee held up.\n\n2024-05-03 07:00 - Swim: 1 km\n\nCold water.\n"
DOCUMENTS = {
    "diary.txt": DIARY,
    "log.md": "# Log\n\n2024-05-02 07:00 - Run: 5 km\n2024-05-03 07:00 - Run: 6 km\n",
    "table.md": "Ask about the boiler.\n\n| Date | Name | Text |\n|---|---|---|\n| 2024-05-02 | Sam | Paid |\n",
    "long-table.txt": "| Date | Name | Text |\n|---|---|---|\n"
    + "| 2024-05-02 | Sam | Paid |\n" * 300
    + "\nAll paid.\n",
    "meals.md": "2024-05-02 07:00 - Breakfast: eggs\n2024-05-02 12:00 - Lunch: soup\n",
    "tasks.txt": "[2024-05-02 07:00] To do: call\n[2024-05-02 08:00] went out\n[2024-05-02 09:00] cooked\n",
    "notes.txt": "The key is under the pot.\nGate code 12.\n" + "15/03/2024, 08:00 - Note: eggs\n" * 3,
}


@pytest.mark.parametrize("name", DOCUMENTS)
async def test_document_that_resembles_a_chat_is_stored_whole(app, robin_id, tmp_path, name):
    await app.imports.import_files([write_file(tmp_path / name, DOCUMENTS[name])], robin_id)
    assert [row.text for row in await fetch_rows(app, SourceRow)] == [DOCUMENTS[name].strip()]


async def test_read_as_overrides_the_classification(app, robin_id, tmp_path):
    await app.imports.import_files([write_file(tmp_path / "a.txt", DIARY)], robin_id, me="", read_as="chat")
    assert [row.speaker for row in await fetch_rows(app, MessageRow)] == ["Run", "Swim"]
    chat = "15/03/2024, 18:30 - Ana: hi"
    await app.imports.import_files([write_file(tmp_path / "b.txt", chat)], robin_id, read_as="document")
    assert [row.text for row in await fetch_rows(app, SourceRow)] == [chat]


async def test_polls_pasted_messages_and_quotes_are_not_facts(app, robin_id, tmp_path):
    texts = [
        "UMFRAGE:\nEssen?\nOPTION: I am allergic to eggs (1 Stimme)\nOPTION: I am vegan (0 Stimmen)",
        "I'm allergic to peanuts.\n[14.03., 09:15] Bo: Hello. I am allergic to soy.\nI live in Oslo.",
        "Bo, [14.03.2024 09:15]\nI am allergic to fish.",
        "> I am allergic to cats.\nPoor you",
    ]
    path = write_file(tmp_path / "a.txt", "".join(f"15.03.24, 18:30 - Sam: {text}\n" for text in texts))
    await app.imports.import_files([path], robin_id)
    assert [row.text for row in await fetch_rows(app, MemoryRow)] == ["I'm allergic to peanuts."]
    assert [row.role for row in await fetch_rows(app, MessageRow)] == ["other", "user", "other", "other", "user"]


def test_skipped_parts_are_counted_by_reason(tmp_path):
    texts = [
        "<Без медіафайлів>",
        "<メディアなし>",
        "IMG-20240315-WA0001.jpg (liite)",
        "Bu mesaj silindi",
        "<grin>",
        "ok",
    ]
    chat = "".join(f"15.03.24, 18:30 - Ana: {text}\n" for text in texts)
    result = parse_files(write_zip(tmp_path / "a.zip", {"chat.txt": chat, "menu.pdf": "%PDF", "a.jpg": "x"}))
    assert result.texts == ["<grin>", "ok"]
    assert result.skipped.splitlines() == [
        "Files that aren't a chat, card or document: 1 left out (a.jpg).",
        "Documents attached to chats (import them by themselves to keep them): 1 left out (menu.pdf).",
        "Pictures and other attachments: 3 left out (chat.txt).",
        "Notices and deleted messages, which the app wrote: 1 left out (chat.txt).",
    ]


def test_reasoning_and_inline_files_are_removed(tmp_path):
    chat = build_tavern_chat("See ![a](data:image/png;base64,AAAA) <think>mine</think>", "<think>plan</think>\nYes.")
    assert parse_files(write_file(tmp_path / "a.jsonl", chat)).texts == ["See  <think>mine</think>", "Yes."]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("export/a.jsonl", build_tavern_chat(), r"export \(SillyTavern\), but no message"),
        ("export/inbox/message_1.html", "<html></html>", "HTML form of an export from Messenger"),
        ("export/Gemini Apps/MyActivity.html", "<html></html>", "HTML form of an export from Gemini"),
        ("export/m.json", {"data_files": [{"export_url": "u", "filename": "memories-000.zip"}]}, "memories-000.zip"),
    ],
)
async def test_export_without_a_chat_fails_and_names_the_format(app, robin_id, tmp_path, name, content, cause):
    write_file(tmp_path / name, content)
    with pytest.raises(InputError, match=cause):
        await app.imports.import_files([tmp_path / "export"], robin_id)


async def test_memories_of_another_app_go_to_the_review_queue(app, robin_id, tmp_path):
    account = {"conversations_memory": "**Work**\n\nSam tunes pianos.", "memory_files": [{"content": "- Has a dog."}]}
    paths = [
        write_file(tmp_path / "manifest.json", {"data_files": [{"export_url": "u", "filename": "memories-000.zip"}]}),
        write_zip(tmp_path / "memories-000.zip", {"memories/a.json": account, "a.jsonl": build_transcript("hi")}),
    ]
    report = await app.imports.import_files(paths, robin_id)
    assert (report.summary, report.problems) == ("2 memories wait for your review. Imported 1 message in 1 chat.", ())
    await app.imports.import_files(paths, robin_id)
    pasted_report = await app.imports.import_memory_list("Saved memories:\n1. [2024-03-15]. Likes tea.\n", robin_id)
    rows = await fetch_rows(app, MemoryRow)
    assert [row.text for row in rows] == ["Sam tunes pianos.", "Has a dog.", "Likes tea."]
    assert {row.status for row in rows} == {MemoryStatus.PENDING}
    assert "The memories in a.json go to the review queue" in report.notices[0]
    assert not any("pianos" in hit.text for hit in await app.search.recall_hits(robin_id, "pianos"))
    await app.imports.remove_import(pasted_report.import_id, lambda _: None)
    assert "Likes tea." not in [row.text for row in await fetch_rows(app, MemoryRow) if row.status == "pending"]


async def test_undated_chat_is_not_duplicated_by_a_later_copy(app, robin_id, tmp_path):
    _, name, content = build_exports("a", "b")["role_content"]
    for directory in ("first", "second"):
        await app.imports.import_files([write_file(tmp_path / directory / name, content)], robin_id)
    assert [row.text for row in await fetch_rows(app, MessageRow)] == ["a", "b"]


@pytest.mark.parametrize(
    "text", ["POLL:\nWhen?\nOPTION: Now (1 vote)\nOPTION: Later (0 votes)", "<Media omitted>", "[3/14, 9:15] Bo: hi"]
)
async def test_user_can_be_a_sender_with_no_words_of_their_own(app, robin_id, tmp_path, text):
    path = write_file(tmp_path / "a.txt", f"15.03.24, 18:30 - Kim: {text}\n15.03.24, 18:31 - Ana: ok\n")
    await app.imports.import_files([path], robin_id, me="Kim")
    assert {row.role for row in await fetch_rows(app, MessageRow)} == {"other"}
