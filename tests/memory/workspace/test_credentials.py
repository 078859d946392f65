import json

import pytest
from sqlmodel import select

from companion.core.types.workspace import SkipReason
from companion.memory.workspace.credentials import PLACEHOLDER, screen_text
from companion.store.tables.sources import DirectoryRow, SourceRow
from tests.support.command_line import run_cli

SECRET = "Tr0ub4dor&3"
CHROME_EXPORT = f"name,url,username,password,note\nMy bank,https://bank.example/,sam,{SECRET},\n"
PRIVATE_KEY = (
    "-----BEGIN {0}PRIVATE KEY-----\n" + "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n" * 9 + "-----END {0}PRIVATE KEY-----"
)
NOTES = "The boiler is serviced in May.\nThe bins go out on Monday.\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", CHROME_EXPORT),
        ("a.csv", '"url","username","password","httpRealm"\n"https://bank.example","sam","sunshine",""'),
        ("a.csv", "folder,favorite,type,name,login_uri,login_username,login_password\n,,login,Bank,,sam,sunshine"),
        ("a.csv", "Konto;Benutzer;Passwort\nBank;sam;sonnenschein"),
        ("a.csv", f"sivusto,tunnus,salasana\nbank.example,sam,{SECRET}\nshop.example,sam@mail.example,Xy7!kkpp"),
        ("a.md", "# Accounts\n\n| Site | User | Password |\n|---|---|---|\n| Bank | sam | sunshine |"),
        ("a.json", json.dumps({"items": [{"name": "Bank", "login": {"username": "sam", "password": "sunshine"}}]})),
        ("a.json", json.dumps({"installed": {"client_id": "1", "client_secret": "abc"}}, indent=2)),
        ("a.json", json.dumps({"type": "service_account", "private_key": PRIVATE_KEY.format("")})),
        ("a.txt", "Site: bank\nLogin: sam\nPassword: sunshine\n\nSite: shop\nLogin: sam\nPassword: correct horse"),
        ("a.txt", "OPENAI_API_KEY=abc123\nDB_PASSWORD=sunshine\nDEBUG=1"),
        ("a.txt", "ghp_" + "a1B2" * 9),
        ("a.txt", PRIVATE_KEY.format("OPENSSH ")),
        ("a.txt", PRIVATE_KEY.format("ENCRYPTED ")),
        ("My passwords.txt", "bank sam hunter2\nemail sam sunshine\nwifi letmein99"),
        ("Backup-codes-sam.txt", "Keep these safe.\n1. 1234 5678\n2. 8765 4321"),
    ],
)
def test_credential_file_is_recognized_by_content(name, text):
    screened_text, reason = screen_text(name, text)
    assert (screened_text, bool(reason)) == ("", True)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("Passwords.md", "Choosing a password: make it long, and easy to recall.\nA password manager helps."),
        ("credentials.md", "Sam holds an MSc from Leeds and has been a chartered engineer since 2019."),
        ("a.md", "The door code is 4711.\nMy secret: I never liked jazz"),
        ("a.md", "I lost my keys, password, and phone.\nThen, luckily, found them."),
        ("a.csv", "name,email,phone,site\nAna,ana@mail.example,555-0100,ana.example"),
        ("a.csv", "title,url,tag,added\nSoup,https://food.example/Soup1?x=1,dinner,2024-01-02T10:00:00Z"),
        ("a.json", json.dumps({"theme": "dark", "password": "", "max_tokens": "5"})),
        ("a.md", ""),
    ],
)
def test_ordinary_document_is_unchanged(name, text):
    assert screen_text(name, text) == (text, None)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"Wifi password: {SECRET}", f"Wifi password: {PLACEHOLDER}"),
        (f"Use postgres://sam:{SECRET.replace('&', '')}@db.example/main today", f"Use {PLACEHOLDER} today"),
        (PRIVATE_KEY.format("RSA "), PLACEHOLDER),
    ],
)
def test_isolated_secret_is_removed_idempotently(line, expected):
    for text in (line, expected):
        assert screen_text("a.md", NOTES * 9 + text) == (NOTES * 9 + expected, None)


@pytest.fixture
def mixed_directory(write_file, notes_directory, tmp_path):
    write_file("notes.md", NOTES)
    write_file("Chrome Passwords.csv", CHROME_EXPORT)
    write_file("ssh/id_ed25519", PRIVATE_KEY.format("OPENSSH "))
    write_file(".hidden.md", "My bank is Monzo.")
    (tmp_path / "outside.md").write_text("My bank is Monzo.")
    for name, target in {"out.md": tmp_path / "outside.md", "up": tmp_path, "dot.md": ".hidden.md"}.items():
        (notes_directory / name).symlink_to(target)
    (notes_directory / "inside.md").symlink_to("notes.md")
    return notes_directory


async def test_sync_skips_and_lists_credentials_and_links(app, robin_id, mixed_directory, sync_directory, recall_text):
    first_report, second_report = await sync_directory(), await sync_directory()
    assert (first_report.added, first_report.problems, len(first_report.skipped)) == (2, (), 5)
    assert (second_report.unchanged, second_report.skipped) == (2, first_report.skipped)
    assert {item.name: item.skip_reason for item in await app.workspace.list_documents(robin_id)} == {
        "Chrome Passwords.csv": SkipReason.PASSWORDS,
        "ssh/id_ed25519": SkipReason.KEY,
        **dict.fromkeys(("out.md", "up", "dot.md"), SkipReason.LINK),
        **dict.fromkeys(("notes.md", "inside.md")),
    }
    recalled_text = await recall_text("I need to call my bank tomorrow")
    assert (SECRET in recalled_text, "Monzo" in recalled_text) == (False, False)


async def test_file_leaves_and_rejoins_recall_as_its_content_changes(write_file, sync_directory, recall_text):
    for text, expected in ((NOTES, True), (CHROME_EXPORT, False), (NOTES, True)):
        write_file("a.txt", text)
        assert bool((await sync_directory()).skipped) is not expected
        assert bool(await recall_text("boiler bank")) is expected


async def test_sources_stored_by_older_release_are_screened_on_open(app, app_db, open_app, robin_id, mixed_directory):
    def store_unscreened_sources(tx):
        directory = tx.insert(DirectoryRow(persona_id=robin_id, path=str(mixed_directory), watched=False))
        for name in ("Chrome Passwords.csv", "out.md", "notes.md"):
            text = (mixed_directory / name).read_text()
            tx.add(
                SourceRow(
                    persona_id=robin_id,
                    folder_id=directory.id,
                    name=name,
                    track="workspace",
                    text=text,
                    changed_at=tx.now,
                )
            )

    await app_db.write(store_unscreened_sources)
    assert len(await app.search.recall_hits(robin_id, "bank", 10)) == 2
    await app.close()
    reopened_app = await open_app()
    assert not await reopened_app.search.recall_hits(robin_id, "bank", 10)
    assert await reopened_app.services.db.read(lambda db: db.exec(select(SourceRow.text)).all()) == ["", "", NOTES]


async def test_door_code_told_in_chat_is_remembered(app, robin_id, run_turn):
    await run_turn("Remember that the door code is 4711")
    assert any("4711" in entry.memory.text for entry in await app.memories.list_live_memories(robin_id))


def test_import_command_lists_skipped_files_and_succeeds(app_paths, mixed_directory):
    result = run_cli(app_paths, "import", mixed_directory)
    assert result.returncode == 0, result.stderr
    assert "Skipped Chrome Passwords.csv. It holds passwords" in result.stdout
    assert "Skipped out.md. It is a link" in result.stdout


async def test_import_of_chat_directory_or_single_file_lists_skipped_files(app, robin_id, write_file, notes_directory):
    write_file("chat.csv", "speaker,time,text\nSam,2024-03-15 18:30,I got the job!")
    write_file("logins.csv", CHROME_EXPORT)
    key_path = write_file("../key.txt", PRIVATE_KEY.format(""))
    report = await app.imports.import_files([notes_directory, key_path], robin_id)
    assert [note.split()[1] for note in report.skipped] == ["notes/logins.csv.", "key.txt."]
    assert (report.added_count, await app.workspace.list_documents(robin_id)) == (1, [])
