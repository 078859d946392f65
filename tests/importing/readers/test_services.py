import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from companion.core.types.messages import Role
from tests.importing.readers.test_json_stream import ANY_JSON
from tests.importing.samples import (
    build_chatgpt_chat,
    build_conversation,
    build_node,
    build_tavern_chat,
    build_transcript,
    parse_files,
    to_json_lines,
    write_file,
    write_zip,
)

USER, PERSONA, OTHER = Role.USER, Role.PERSONA, Role.OTHER


def test_chatgpt_reads_only_visible_messages_of_active_branch(tmp_path):
    voice = {"content_type": "audio_transcription", "text": "said aloud"}
    metadata = {"user_context_message_data": {"about_user_message": "I am a nurse."}}
    chat = build_conversation(
        "Talk",
        build_node("0", "root", "user", content_type="user_editable_context", metadata=metadata),
        build_node("1", "0", "user", {"content_type": "image_asset_pointer"}, voice, content_type="multimodal_text"),
        build_node("left", "1", "assistant", "a regenerated answer"),
        build_node("2", "1", "assistant", "hmm", content_type="thoughts"),
        build_node("3", "2", "assistant", "search()", recipient="web"),
        build_node("4", "3", "tool", "a web page"),
        build_node("5", "4", "user", "unseen", metadata={"is_visually_hidden_from_conversation": True}),
        build_node("6", "5", "assistant", "Likes tea.", recipient="bio"),
        build_node(
            "7",
            "6",
            "assistant",
            '\ue200entity\ue202["city","Rome",0]\ue201 is old\ue200cite\ue202turn0\ue201【1†source】',
        ),
    )
    result = parse_files(write_file(tmp_path / "conversations.json", [chat]))
    assert result.texts == ["said aloud", "Rome is old", "I am a nurse."]
    assert result.context.memory_texts == {"What ChatGPT remembered": {"Likes tea.": None}}
    assert result.roles == [USER, PERSONA, USER]
    assert set(result.times) == {"2024-03-15 18:00:00"}


def test_chatgpt_split_archive_reports_invalid_conversations(tmp_path):
    cyclic_chat = build_conversation("Circle", build_node("a", "b", "user", "x"), build_node("b", "a", "user", "y"))
    files = {
        "conversations-000.json": [build_chatgpt_chat("One", "a"), {"title": "Bad", "mapping": 3}, cyclic_chat],
        "conversations-001.json": {
            "conversations": [build_chatgpt_chat("Two", "b \ud83d") | {"current_node": None, "title": None}]
        },
        "conversations-002.json": json.dumps([build_chatgpt_chat("Kept", "c"), build_chatgpt_chat("Cut", "d")])[:-40],
        "conversations-003.json": [build_chatgpt_chat("Private", "e") | {"is_do_not_remember": True}],
        "message_feedback.json": [{"id": "1", "user_id": "u", "content": "{}", "create_time": "2024-01-01"}],
        "user.json": {"id": "u"},
        "__MACOSX/._conversations-000.json": b"\0\5",
    }
    result = parse_files(write_zip(tmp_path / "export.zip", files))
    assert result.texts == ["a", "b \ufffd", "c"]
    causes = ["“Bad”", "circle", "cut short", "not to be remembered"]
    assert all(cause in problem for cause, problem in zip(causes, result.problems.splitlines(), strict=True))


def build_claude_message(key, parent, sender, minute, text="", *blocks):
    time = f"2024-03-15T18:0{minute}:00Z"
    return {
        "uuid": key,
        "parent_message_uuid": parent,
        "sender": sender,
        "created_at": time,
        "text": text,
        "content": blocks,
    }


CLAUDE = [
    {
        "uuid": "c",
        "name": "Tree",
        "chat_messages": [
            build_claude_message("1", "0000", "human", 0, "plain")
            | {"attachments": [{"extracted_content": "I am a CV"}]},
            build_claude_message(
                "3", "1", "assistant", 2, "hm new", {"type": "thinking"}, {"type": "text", "text": "new"}
            ),
            build_claude_message("4", "3", "human", 3, "again", {"type": "text", "text": ""}),
            build_claude_message("2", "1", "assistant", 1, "old"),
        ],
    }
]


def test_claude_reads_latest_branch(tmp_path):
    projects = [{"uuid": "p", "name": "P", "created_at": "2024-01-01", "docs": [{"content": "text"}]}]
    result = parse_files(write_zip(tmp_path / "data.zip", {"conversations.json": CLAUDE, "projects.json": projects}))
    assert (result.speaker_texts, result.problems) == ([("You", "plain"), ("Claude", "new"), ("You", "again")], "")


def test_sillytavern_keeps_hidden_turns_and_line_order(tmp_path):
    content = to_json_lines(
        {"user_name": "unused", "character_name": "unused", "chat_metadata": {}},
        {"name": "SillyTavern System", "is_user": False, "is_system": True, "send_date": 1687184400000, "mes": "Help"},
        {
            "name": "Sera",
            "is_user": False,
            "is_system": True,
            "send_date": "2024-6-5 @14h 56m 50s 682ms",
            "mes": "a\u2028b",
        },
        {"name": "Sam", "is_user": True, "send_date": "June 19, 2023 2:20pm", "mes": {"message": "c"}},
        {"name": "Bard", "is_user": False, "send_date": "2024-7-12@01h31m37s", "mes": "d", "swipes": ["x", "d"]},
        {"name": "Sera", "is_user": False, "mes": "e", "extra": {"reasoning": "hm"}},
    )
    result = parse_files(write_file(tmp_path / "chat.jsonl", content))
    assert (result.texts, result.roles) == (["a\u2028b", "c", "d", "e"], [PERSONA, USER, OTHER, PERSONA])
    assert result.times == ["2024-06-05 14:56:50", "2023-06-19 14:20:00", *["2024-07-12 01:31:37"] * 2]


def build_telegram_message(key, name, account, text, **overrides):
    return {
        "id": key,
        "type": "message",
        "date": "2024-03-15T19:00:00",
        "from": name,
        "from_id": account,
        "text": text,
    } | overrides


TELEGRAM = {
    "name": "Ana",
    "type": "personal_chat",
    "id": 2,
    "messages": [
        {"id": 1, "type": "service", "date": "2024-03-15T19:00:00", "actor": "Ana", "text": "joined"},
        build_telegram_message(
            2, "Sam", "user1", ["see ", {"type": "bold", "text": "this"}], date_unixtime="1710525600"
        ),
        build_telegram_message(3, None, "user2", "hello"),
        build_telegram_message(4, "Sam", "user1", "I am vegan", forwarded_from="Bo"),
        build_telegram_message(5, "Sam", "user1", "", photo="(File not included.)"),
    ],
}


def test_telegram_chat_identifies_user_and_forwarded_messages(tmp_path):
    result = parse_files(write_file(tmp_path / "result.json", TELEGRAM))
    assert result.speaker_texts == [("Sam", "see this"), ("Deleted account", "hello"), ("Bo (forwarded)", "I am vegan")]
    assert result.roles == [USER, OTHER, OTHER]
    assert result.times[:2] == ["2024-03-15 18:00:00", "2024-03-15 19:00:00"]


def test_telegram_disambiguates_accounts_with_same_name(tmp_path):
    group = {
        "name": "G",
        "type": "private_group",
        "id": 9,
        "messages": [build_telegram_message(1, "Sam", 7, "a"), build_telegram_message(2, "Sam", 1, "b")],
    }
    notes = {"type": "saved_messages", "id": 1, "messages": [build_telegram_message(3, "Sam", 1, "c")]}
    account = {"personal_information": {"user_id": 1}, "contacts": {"list": []}, "chats": {"list": [group, notes]}}
    result = parse_files(write_file(tmp_path / "result.json", account))
    assert (result.roles, result.titles) == ([OTHER, USER, USER], ["G", "Saved Messages"])
    assert result.speaker_texts[0][0] != result.speaker_texts[1][0]


def build_discord_message(key, account, content, kind="Default", **overrides):
    author = {"id": account, "name": f"user{account}", "nickname": "Sam"}
    return {
        "id": key,
        "type": kind,
        "timestamp": "2024-03-15T20:00:00.1+02:00",
        "content": content,
        "author": author,
    } | overrides


DISCORD = {
    "guild": {"id": "0"},
    "channel": {"id": "5", "name": "Ana"},
    "messages": [
        build_discord_message("1", "10", "a"),
        build_discord_message("1", "10", "a"),
        build_discord_message("2", "10", "Started a call", "Call"),
        build_discord_message("3", "11", "b", "Reply"),
        build_discord_message("4", "10", "", forwardedMessage={"content": "c"}),
    ],
}


def test_discord_identifies_speakers_by_account_id(tmp_path):
    result = parse_files(write_file(tmp_path / "dm.json", DISCORD))
    assert result.speaker_texts == [("Sam", "a"), ("Sam (11)", "b"), ("Someone (forwarded)", "c")]
    assert result.times[0] == "2024-03-15 18:00:00"


def iter_json_slots(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from iter_json_slots(value[key])


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


VALID_EXPORTS = {
    "chatgpt": [build_chatgpt_chat("A", "a", "b")],
    "claude": CLAUDE,
    "telegram": TELEGRAM,
    "discord": DISCORD,
}
VALID_EXPORTS |= {
    "tavern": parse_json_lines(build_tavern_chat("a", "b")),
    "transcript": parse_json_lines(build_transcript("a", "b")),
}


@pytest.mark.parametrize("name", VALID_EXPORTS)
@given(data=st.data())
def test_arbitrary_field_value_is_parsed_or_reported(tmp_path, name, data):
    export = json.loads(json.dumps(VALID_EXPORTS[name]))
    for _ in range(3):
        container, key = data.draw(st.sampled_from(list(iter_json_slots(export))))
        container[key] = data.draw(ANY_JSON)
    result = parse_files(write_file(tmp_path / "a.json", export))
    assert all(line.text and isinstance(line.speaker, str) for line in result.messages)


@pytest.mark.parametrize("name", VALID_EXPORTS)
@given(data=st.data())
def test_truncated_file_is_reported_and_yields_prefix(tmp_path, name, data):
    text = json.dumps(VALID_EXPORTS[name])
    full_result = parse_files(write_file(tmp_path / "a.json", text))
    truncated_result = parse_files(write_file(tmp_path / "a.json", text[: data.draw(st.integers(0, len(text) - 1))]))
    assert truncated_result.problems
    assert truncated_result.texts == full_result.texts[: len(truncated_result.texts)]
