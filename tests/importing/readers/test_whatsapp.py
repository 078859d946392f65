import pytest
from hypothesis import given
from hypothesis import strategies as st

from companion.core.types.messages import Role
from tests.importing.samples import parse_files, write_file, write_zip


@pytest.mark.parametrize(
    "header",
    [
        "3/15/24, 6:30\u202fPM - ",
        "[15/03/2024, 6:30:00 PM] ",
        "\u200e[15.03.24, 18:30:00] ",
        "15-03-2024, 06.30 PM - ",
        "15.03.24 18.30.00: ",
        "15.3.2024 klo 18.30.00 - ",
        "[2024/03/15, 18:30:00] ",
        "15/3/24, 6:30 p.\xa0m. - ",
        "15/03/2024 à 18:30 - ",
        "\u200f١٥\u200f/٣\u200f/٢٠٢٤، ٦:٣٠ م - ",
        "2024/3/15 下午6:30 - ",
        "15.3.2024 klo 6.30 ip. - ",
    ],
)
def test_headers_parse_in_each_locale(tmp_path, header):
    result = parse_files(
        write_file(tmp_path / "chat.txt", f"{header}Ana 🤓: at 5: ok?\nbring it\n{header}\u202a+44 7700\u202c: yes\n")
    )
    assert result.speaker_texts == [("Ana 🤓", "at 5: ok?\nbring it"), ("+44 7700", "yes")]
    assert result.times == ["2024-03-15 18:30:00"] * 2
    assert parse_files(tmp_path).speaker_texts == result.speaker_texts


def test_android_system_notices_are_skipped(tmp_path):
    entries = [
        "Messages and calls are end-to-end encrypted. Tap to learn more.",
        'Ana created group "Plan: Rome"',
        "Ana: <Media omitted>",
        "Ana: <Medien ausgeschlossen>",
        "Ana: IMG-1.jpg (file attached)\nOur new dog",
        "Ana: This message was deleted",
        "Ana:",
        'Bo "Bear" Li: <3 you <This message was edited>',
        "Ana: meet on\n16/03/2024, 09:00\n[16/03/2024, 09:00:00] Sam: pasted",
    ]
    result = parse_files(
        write_file(tmp_path / "WhatsApp Chat with Ana.txt", "".join(f"15/03/2024, 18:30 - {e}\n" for e in entries))
    )
    assert result.speaker_texts == [
        ("Ana", "Our new dog"),
        ('Bo "Bear" Li', "<3 you"),
        ("Ana", "meet on\n16/03/2024, 09:00"),
        ("Someone (forwarded)", "[16/03/2024, 09:00:00] Sam: pasted"),
    ]
    assert result.titles == ["Ana"]


@pytest.mark.parametrize(
    "text", ["<sighs very loudly>", "<credit card>", "ok <meditation time>", "<тихо плачу>", "<笑死>"]
)
def test_user_text_in_angle_brackets_is_kept(tmp_path, text):
    assert parse_files(write_file(tmp_path / "a.txt", f"15/03/2024, 18:30 - Ana: {text}\n")).texts == [text]


@pytest.mark.parametrize("label", ["<Médias omis>", "<Без медиафайлов>", "<省略多媒体文件>", "<मीडिया के बिना>"])
def test_media_label_is_skipped(tmp_path, label):
    chat = f"15/03/2024, 18:30 - Ana: {label}\n15/03/2024, 18:31 - Ana: ok\n"
    assert parse_files(write_file(tmp_path / "a.txt", chat)).texts == ["ok"]


@pytest.mark.parametrize(
    "text",
    [
        "סקר:\nמה?\nאפשרות: vegan (קול אחד)\nאפשרות: ב (שני קולות)",
        "SONDAGE :\nRepas ?\nOPTION : vegan (1 vote)\nOPTION : non (0 vote)\n",
        "POLL:\nDinner?\nOPTION: vegan\nOPTION: fish",
        "\u200e[Továbbítva] vegan",
        "see [3/14, 9:15 AM] Bo: vegan",
        "see\n[2024-03-14, 6:30 PM] Bo: vegan",
        "see\n[3/14 下午6:30] Bo：vegan",
        "see\n[14/03 à 18 h 30] Bo : vegan",
        "Bo, [14 Mar 2024 at 18:30]:\nvegan",
    ],
)
def test_poll_forward_or_pasted_message_is_not_attributed_to_its_sender(tmp_path, text):
    chat = f"15.03.24, 18:30 - Ana: {text}\n15.03.24, 18:31 - Ana: ok\n"
    messages = parse_files(write_file(tmp_path / "a.txt", chat)).messages
    assert [message.role for message in messages if "vegan" in message.text] == [Role.OTHER]


def test_android_line_pasted_in_ios_chat_is_not_attributed_to_its_sender(tmp_path):
    chat = "[15.03.24, 18:30:00] Ana: see\n14/03/2024, 09:00 - Bo: vegan\n"
    assert parse_files(write_file(tmp_path / "a.txt", chat)).roles == [None, Role.OTHER]


def test_ios_notices_are_skipped_and_forwards_are_attributed(tmp_path):
    entries = [
        "Family: \u200eNachrichten und Anrufe sind Ende-zu-Ende-verschlüsselt.",
        "Ana: \u200e<attached: 0001-PHOTO.jpg>",
        "~\u202fBo: Look at this \u200eimage omitted",
        "Sam: \u200e[Forwarded] I have diabetes",
    ]
    chat = "".join(f"\u200e[15/03/2024, 18:30:00] {entry}\r\n" for entry in entries)
    result = parse_files(write_zip(tmp_path / "WhatsApp Chat - Family.zip", {"_chat.txt": chat, "menu.pdf": b"%PDF"}))
    assert result.speaker_texts == [("Bo", "Look at this"), ("Someone (forwarded)", "I have diabetes")]
    assert (result.roles, result.titles, result.inputs.documents) == ([None, Role.OTHER], ["Family"], [])


def test_date_order_is_inferred_from_last_line(tmp_path):
    result = parse_files(write_file(tmp_path / "a.txt", "1/2/24, 09:00 - Ana: a\n1/13/24, 09:00 - Ana: b\n"))
    assert (result.times[0], result.ambiguous_date) == ("2024-01-02 09:00:00", "")


def test_dated_text_without_senders_is_classified_as_document(tmp_path):
    result = parse_files(write_file(tmp_path / "diary.txt", "15/03/2024, 18:30 - went running\n"))
    assert (result.speaker_texts, len(result.inputs.documents)) == ([], 1)


@given(st.lists(st.text("ab :-[]<>/12,\né😀").map("x{}x".format), min_size=1))
def test_arbitrary_message_text_round_trips(tmp_path, texts):
    assert (
        parse_files(write_file(tmp_path / "a.txt", "".join(f"15/03/2024, 18:30 - Ana: {t}\n" for t in texts))).texts
        == texts
    )
