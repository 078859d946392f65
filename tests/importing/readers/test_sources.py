import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from companion.core.types.messages import Role
from companion.importing.readers import ordering
from tests.importing.readers.exports import (
    EARLIER,
    EARLIER_MS,
    LATER,
    build_exports,
    build_telegram_page,
    build_telegram_row,
)
from tests.importing.samples import parse_files, write_file, write_zip

EXPORTS = build_exports("Où est <le> café?", "Près d’ici & ouvert.")
TEXTS = st.text('ab é😀"\\&<:,', max_size=12).map("x{}x".format)
JSON_VALUES = st.sampled_from([None, True, 0, -1, 1e300, "", "x", [], [None], [[]], {}, {"a": 1}])


@pytest.mark.parametrize("source", EXPORTS)
def test_export_yields_only_the_chosen_speech_in_order(tmp_path, source):
    service, name, content = EXPORTS[source]
    result = parse_files(write_file(tmp_path / name, content))
    assert (result.texts, result.problems) == (["Où est <le> café?", "Près d’ici & ouvert."], "")
    assert [chat_format.service for _, chat_format in result.inputs.chats] == [service]
    assert result.roles == ([None] * 2 if source.startswith(("meta", "telegram")) else [Role.USER, Role.PERSONA])
    assert result.times[0].startswith("2024-03") or "file's date" in result.context.notices[0]
    is_role_play = source.startswith(("character_ai", "risuai", "agnai", "textgen"))
    assert result.characters == ["Mira" if is_role_play else ""]


@settings(max_examples=15, derandomize=True)
@given(TEXTS, TEXTS)
def test_arbitrary_text_round_trips_through_each_source(tmp_path, question, answer):
    for _, name, content in build_exports(question, answer).values():
        assert parse_files(write_file(tmp_path / name, content)).texts == [question, answer]


def list_slots(node):
    """Return (container, key) for each value in the JSON tree `node`."""
    keys = list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    return [slot for key in keys for slot in [(node, key), *list_slots(node[key])]]


@settings(max_examples=400, derandomize=True)
@given(st.sampled_from(sorted(EXPORTS.keys() - {"telegram_html"})), JSON_VALUES, st.data())
def test_replaced_value_yields_messages_or_a_problem(tmp_path, source, value, data):
    _, name, content = EXPORTS[source]
    document = json.loads(content)
    slots = list_slots(document)
    container, key = slots[data.draw(st.integers(0, len(slots) - 1))]
    container[key] = value
    result = parse_files(write_file(tmp_path / name, document))
    assert result.texts or result.problems


@settings(max_examples=150, derandomize=True)
@given(st.sampled_from(sorted(EXPORTS)), st.floats(0, 1))
def test_truncated_export_yields_messages_or_a_problem(tmp_path, source, share):
    _, name, content = EXPORTS[source]
    result = parse_files(write_file(tmp_path / name, content[: int(len(content) * share)]))
    assert result.texts or result.problems


def test_replika_table_is_reversed_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(ordering, "_BLOCK_SIZE", 3)
    rows = (f"2024-03-15T18:0{n}:00Z,{('Me', 'Rep')[n % 2]},line\\n{n},None,{n}\n" for n in reversed(range(8)))
    result = parse_files(write_file(tmp_path / "a.csv", "Timestamp,From,Text,Reaction,ID\n" + "".join(rows)))
    assert (result.texts, result.roles[:2]) == ([f"line\n{n}" for n in range(8)], [Role.USER, Role.PERSONA])


def test_replika_table_is_recognized_after_a_spreadsheet_saved_it(tmp_path):
    content = "sep=;\nID;TEXT;From;Timestamp;Reaction\n1;hi;Rep;2024-03-15 18:00;None\n"
    assert parse_files(write_file(tmp_path / "a.csv", content)).roles == [Role.PERSONA]


@pytest.mark.parametrize("source", ["role_content", "deepseek"])
def test_json_in_a_code_fence_is_read(tmp_path, source):
    result = parse_files(write_file(tmp_path / "a.json", f"```json\n// mine\n{EXPORTS[source][2]}\n```"))
    assert (len(result.texts), result.problems) == (2, "")


def test_telegram_pages_are_ordered_and_forwards_are_attributed(tmp_path):
    forward = '<div class="forwarded body"><div class="from_name">Bo<i>1</i></div><div class="text">c</div></div>'
    pages = {
        "messages.html": [build_telegram_row(1, "Sam", '<div class="text">a<br>b<blockquote>q</blockquote></div>')],
        "messages2.html": [
            build_telegram_row(2, "Sam", forward),
            build_telegram_row(3, "", '<div class="text">d</div>'),
        ],
        "messages10.html": [build_telegram_row(4, "Ana", '<div class="text">e</div>')],
    }
    result = parse_files(
        write_zip(tmp_path / "a.zip", {name: build_telegram_page(*rows) for name, rows in pages.items()})
    )
    assert result.speaker_texts == [("Sam", "a\nb\n> q"), ("Bo (forwarded)", "c"), ("Sam", "d"), ("Ana", "e")]
    assert (result.times[0], result.ambiguous_date) == ("2024-03-01 18:01:00", "")


def test_telegram_rich_message_is_flattened(tmp_path):
    inline = {"type": "concat", "text": [{"type": "plain", "text": "a "}, {"type": "bold", "text": {"text": "b"}}]}
    blocks = [{"type": "paragraph", "text": inline}, {"type": "blockquote", "blocks": [{"text": "c"}]}]
    row = {"id": 1, "date_unixtime": "1710525600", "from": "Sam", "rich_message": {"blocks": blocks}}
    assert parse_files(write_file(tmp_path / "a.json", {"messages": [row]})).texts == ["a b\n> c"]


def test_meta_parts_are_read_from_the_highest_number(tmp_path):
    for number in (1, 2, 10):
        row = {"sender_name": "Sam", "timestamp_ms": EARLIER_MS - number, "content": str(number)}
        write_file(tmp_path / f"inbox/ana/message_{number}.json", {"participants": [], "messages": [row]})
    assert parse_files(tmp_path).texts == ["10", "2", "1"]


def test_gemini_prompt_label_is_inferred_in_any_language(tmp_path):
    rows = [
        {
            "header": "Gemini-Apps",
            "title": f"Eingegebener Prompt: {text}",
            "time": time,
            "safeHtmlItem": [{"html": "ok"}],
        }
        for text, time in (("Wie spät?", LATER), ("Wie geht's?", EARLIER))
    ]
    assert parse_files(write_file(tmp_path / "a.json", rows)).texts == ["Wie geht's?", "ok", "Wie spät?", "ok"]


def test_list_of_role_content_chats_keeps_their_timestamps(tmp_path):
    chats = [{"messages": [{"role": "user", "content": "a", "timestamp": time}]} for time in (EARLIER, LATER)]
    result = parse_files(write_file(tmp_path / "a.json", chats))
    assert (result.titles, result.times) == (["a", "a"], ["2024-03-15 18:00:00", "2024-03-15 18:01:00"])


def test_pasted_log_stays_in_the_users_message(tmp_path):
    question = "Why?\n[2024-03-15 10:00:00] ERROR: disk full\nAny idea?"
    _, name, content = build_exports(question, "b")["deepseek"]
    assert parse_files(write_file(tmp_path / name, content)).texts == [question, "b"]
