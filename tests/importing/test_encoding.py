import pytest

from companion.core.errors import InputError
from companion.store.tables.messages import MessageRow
from companion.store.tables.sources import SourceRow
from tests.importing.samples import fetch_rows, parse_files, write_file

TURKISH_TABLE = "speaker,time,text\nAyşe,2024-03-15 18:30,Hello there how are you today\n"


async def test_tied_encodings_are_asked_and_the_answer_is_applied(app, robin_id, tmp_path):
    path = write_file(tmp_path / "a.csv", TURKISH_TABLE, "cp1254")
    with pytest.raises(InputError, match="“Ayşe” with --encoding windows-1254"):
        await app.imports.import_files([path], robin_id, me="")
    with pytest.raises(InputError, match="isn't an encoding"):
        await app.imports.import_files([path], robin_id, me="", encoding="base64")
    unicode_path = write_file(tmp_path / "b.csv", TURKISH_TABLE.replace("Ayşe", "Győző"))
    await app.imports.import_files([path, unicode_path], robin_id, me="", encoding="windows-1254")
    assert [row.speaker for row in await fetch_rows(app, MessageRow)] == ["Ayşe", "Győző"]


async def test_document_uses_the_named_encoding(app, robin_id, tmp_path):
    path = write_file(tmp_path / "note.txt", "Call Ayşe about the keys.", "cp1254")
    await app.imports.import_files([path], robin_id, encoding="cp1254")
    assert [row.text for row in await fetch_rows(app, SourceRow)] == ["Call Ayşe about the keys."]


async def test_likely_encoding_is_used_and_reported(app, robin_id, tmp_path):
    path = write_file(tmp_path / "note.txt", "Győző says hello to everyone here", "cp1250")
    (notice,) = (await app.imports.import_files([path], robin_id)).notices
    assert "“Győző” with --encoding windows-1250, “Gyõzõ” with --encoding windows-1252" in notice


def test_code_page_is_detected_after_a_long_ascii_prefix(tmp_path):
    content = (
        f"speaker,time,text\nSam,2024-03-15 18:30,a{' ' * (1 << 20)}\nSam,2024-03-15 18:31,Schöne Grüße aus München\n"
    )
    assert parse_files(write_file(tmp_path / "a.csv", content, "cp1252")).texts == ["a", "Schöne Grüße aus München"]
