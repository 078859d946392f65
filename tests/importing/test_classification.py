import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from companion.importing import files
from tests.importing.samples import build_transcript, parse_files, write_file, write_zip

CHAT = build_transcript("hello")


def test_chats_are_found_in_directories_and_nested_archives(tmp_path):
    write_file(tmp_path / "export/deep/a.jsonl", CHAT)
    inner = write_zip(tmp_path / "inner.zip", {"../../b.jsonl": build_transcript("inner")})
    write_zip(tmp_path / "export/outer.zip", {"inner.zip": inner.read_bytes()})
    result = parse_files(tmp_path / "export")
    assert (result.texts, result.inputs.directories) == (["hello", "inner"], [])
    assert not list(tmp_path.parent.rglob("b.jsonl"))


@pytest.mark.parametrize("name", ["notes.md", "chat/day.jsonl"])
def test_directory_with_documents_or_chat_subdirectory_is_workspace(tmp_path, name):
    write_file(tmp_path / "mine" / name, CHAT)
    assert parse_files(tmp_path / "mine").inputs.directories == [tmp_path / "mine"]


def test_list_files_skips_file_manager_metadata(tmp_path):
    for name in ("a.jsonl", "desktop.ini", "Thumbs.db", ".DS_Store"):
        write_file(tmp_path / "export" / name, CHAT)
    assert [file.path.name for file in files.list_files(tmp_path / "export")] == ["a.jsonl"]


def test_archive_nesting_limit_is_enforced(tmp_path):
    path = write_zip(tmp_path / "0.zip", {"a.jsonl": CHAT})
    for depth in range(1, 4):
        path = write_zip(tmp_path / f"{depth}.zip", {"in.zip": path.read_bytes()})
    assert parse_files(tmp_path / "2.zip").texts == ["hello"]
    assert "more than 3 deep" in parse_files(path).problems


def test_archive_compression_ratio_limit_is_enforced(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.jsonl", bytes(files.RATIO_EXEMPT_BYTES + 1))
    assert "would unpack to 8 MB" in parse_files(tmp_path / "a.zip").problems


def test_line_length_limit_is_enforced(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_LINE_CHARACTERS", 1000)
    result = parse_files(write_file(tmp_path / "a.jsonl", build_transcript("before", "x" * 2000, "after")))
    assert result.texts == ["before", "after"]
    assert result.problems == "a.jsonl, line 2: It is longer than 1,000 characters."


def test_limits_apply_to_the_total_of_nested_archives(tmp_path):
    inner = write_zip(tmp_path / "inner.zip", {"a.jsonl": CHAT + " " * (files.RATIO_EXEMPT_BYTES // 3)})
    assert parse_files(inner).texts == ["hello"]
    for suffix in ("zip", "docx"):
        outer = write_zip(tmp_path / "outer.zip", {f"{index}.{suffix}": inner.read_bytes() for index in range(9)})
        result = parse_files(outer)
        assert (len(result.inputs), result.problems[:29]) == (0, "outer.zip: It would unpack to")


def test_rejected_file_problem_names_cause(tmp_path):
    truncated_path = tmp_path / "cut.zip"
    truncated_path.write_bytes(write_zip(tmp_path / "whole.zip", {"a.jsonl": CHAT}).read_bytes()[:-30])
    causes = {
        truncated_path: "damaged or cut short",
        tmp_path / "absent.json": "No such file",
        write_file(tmp_path / "empty.txt", ""): "is empty",
        write_file(tmp_path / "odd.csv", "a,b,c\n1,2,3\n"): "“speaker”, “time” and “text”",
        write_file(tmp_path / "bad.json", '{\n"a": }'): "line 2",
        write_zip(tmp_path / "book.xlsx", {"xl/workbook.xml": ""}): "Save it as CSV",
        write_zip(tmp_path / "photos.zip", {"a.jpg": "x"}): "holds no chat",
    }
    for path, cause in causes.items():
        assert cause in parse_files(path).problems


@given(st.data())
def test_corrupt_archive_parses_correctly_or_is_reported(tmp_path, data):
    archive_bytes = bytearray(write_zip(tmp_path / "a.zip", {"a.jsonl": CHAT}).read_bytes())
    for _ in range(2):
        archive_bytes[data.draw(st.integers(0, len(archive_bytes) - 1))] = data.draw(st.integers(0, 255))
    (tmp_path / "a.zip").write_bytes(archive_bytes)
    result = parse_files(tmp_path / "a.zip")
    assert result.problems or result.texts == ["hello"]
