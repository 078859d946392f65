import csv
import io
import json
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from companion.core.types.messages import MAX_MESSAGE_CHARACTERS
from tests.importing.samples import build_transcript, parse_files, to_json_lines, write_file

EXPECTED_MESSAGES = [("Sam", 'At the café, it’s "nice"'), ("Ana", "Two\nlines")]
RECORDS = [{"speaker": speaker, "time": "2024-03-15T18:30:00", "text": text} for speaker, text in EXPECTED_MESSAGES]
TABLE = 'speaker,time,text\nSam,2024-03-15 18:30,"At the café, it’s ""nice"""\nAna,2024-03-15 18:30,"Two\nlines"\n'


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (to_json_lines(*RECORDS), "utf-8-sig"),
        (to_json_lines(*RECORDS).replace("\n", "\r\n\r\n"), "utf-16"),
        ("```json\n// mine\n" + to_json_lines(*RECORDS) + "```", "utf-8"),
        (to_json_lines(*RECORDS).replace("é", "e\u0301"), "utf-8"),
        (json.dumps(RECORDS, indent=2), "utf-8"),
        ("\n".join(json.dumps(record, indent=2) for record in RECORDS), "utf-8"),
        (TABLE, "cp1252"),
        (TABLE.replace("\n", "\r"), "utf-8"),
        ("My chats\n,,\n" + TABLE + ",,\n\n", "utf-8"),
        ("sep=;\n" + TABLE.replace(",", ";").replace("é;", "é,"), "utf-8-sig"),
        (TABLE.replace(",", "\t").replace("é\t", "é,").replace("\n", "\r\n"), "utf-16"),
        (TABLE.replace("speaker,time,text", "From,Date,Time,Message").replace("2024-03-15 ", "15.03.2024,"), "utf-8"),
    ],
)
def test_transcript_parses_across_encodings_and_dialects(tmp_path, content, encoding):
    result = parse_files(write_file(tmp_path / "chat.dat", content, encoding))
    assert (result.speaker_texts, result.times, result.problems) == (EXPECTED_MESSAGES, ["2024-03-15 18:30:00"] * 2, "")


def test_naive_timestamp_uses_user_time_zone(tmp_path):
    assert (
        parse_files(write_file(tmp_path / "a.csv", TABLE), zone=ZoneInfo("Asia/Tokyo")).times[0]
        == "2024-03-15 09:30:00"
    )


def test_speaker_name_variants_are_merged(tmp_path):
    records = [RECORDS[0] | {"speaker": name} for name in ("Sam", "SAM", " Ｓａｍ", "Sam.")]
    assert {
        speaker for speaker, _ in parse_files(write_file(tmp_path / "a.jsonl", to_json_lines(*records))).speaker_texts
    } == {"Sam"}


def test_malformed_lines_are_reported_and_skipped(tmp_path):
    content = '{"speaker": "Sa\n' + to_json_lines(RECORDS[0], RECORDS[0] | {"time": "soon"}, [1], RECORDS[1])
    result = parse_files(write_file(tmp_path / "a.jsonl", content))
    assert result.speaker_texts == EXPECTED_MESSAGES
    assert [line.split(":")[0] for line in result.problems.splitlines()] == [f"a.jsonl, line {n}" for n in (1, 3, 4)]
    assert "“soon”" in result.problems


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("Sam,2024-03-15,yes, please\n", "line 5: It has more cells"),
        ('Sam,2024-03-15,"open\nAna,2024-03-15,x\n', "line 5 is never closed"),
    ],
)
def test_malformed_csv_row_is_reported(tmp_path, row, cause):
    result = parse_files(write_file(tmp_path / "a.csv", TABLE + row))
    assert result.speaker_texts == EXPECTED_MESSAGES
    assert cause in result.problems


def test_oversized_message_is_split_without_loss(tmp_path):
    text = "x" * (MAX_MESSAGE_CHARACTERS + 5)
    assert "".join(parse_files(write_file(tmp_path / "a.jsonl", build_transcript(text))).texts) == text


@given(st.lists(st.text('ab ,;"\n\t|é漢😀\u2028', min_size=1).map("x{}x".format), min_size=1), st.sampled_from(",;\t"))
def test_arbitrary_text_round_trips_through_csv_and_json(tmp_path, texts, separator):
    table = io.StringIO()
    csv.writer(table, delimiter=separator).writerows(
        [["speaker", "time", "text"], *(["Sam", "2024-03-15", t] for t in texts)]
    )
    for content in (table.getvalue(), build_transcript(*texts)):
        result = parse_files(write_file(tmp_path / "a.txt", content))
        assert (result.texts, result.problems) == (texts, "")
