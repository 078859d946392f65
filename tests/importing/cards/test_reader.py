import base64
import json
import socket
import zlib
from io import BytesIO
from pathlib import PurePosixPath

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from companion.core.errors import InputError
from companion.core.types.personas import CharacterCard, SecondaryKeyLogic
from companion.importing.cards.reader import read_card
from companion.importing.cards.serialization import is_card, serialize_card
from companion.importing.files import InputFile
from tests.importing.cards.samples import build_card, build_charx, build_chunk, build_image, build_png, encode_card


def read_card_content(content):
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    return read_card(InputFile(PurePosixPath("From the file.x"), len(data), lambda: BytesIO(data)))


def build_card_with_icon(uri):
    return build_card(
        3, assets=[{"type": "icon", "name": "other", "uri": "x"}, {"type": "icon", "name": "main", "uri": uri}]
    )


PAYLOAD = encode_card(build_card())
CARD_VARIANTS = {
    "V1": build_card()["data"],
    "V2": build_card(),
    "V3 with stale V1 copies": build_card(3) | {"name": "Old", "description": "Update your app"},
    "legacy": {"char_name": "Zoë", "char_persona": "A ferry pilot.", "char_greeting": "Ahoy, {{user}}."},
    "nulls": build_card(character_book=None, extensions=None, alternate_greetings=None, scenario=None),
    "UTF-16": json.dumps(build_card(), ensure_ascii=False).encode("utf-16"),
    "byte order mark": json.dumps(build_card(), ensure_ascii=False, indent=1).replace("\n", "\r\n").encode("utf-8-sig"),
    "tEXt": build_png(build_chunk(b"tEXt", b"Chara\0" + PAYLOAD.rstrip(b"="))),
    "zTXt": build_png(
        build_chunk(b"zTXt", b"chara\0\0" + zlib.compress(encode_card(build_card(padding="x" * 2_000_000))))
    ),
    "iTXt": build_png(build_chunk(b"iTXt", b"chara\0\0\0en\0\0" + PAYLOAD)),
    "packed iTXt": build_png(build_chunk(b"iTXt", b"chara\0\1\0\0\0" + zlib.compress(PAYLOAD))),
    "ccv3 wins": build_png(
        build_chunk(b"tEXt", b"ccv3\0" + PAYLOAD),
        build_chunk(b"tEXt", b"chara\0" + encode_card(build_card(name="Old"))),
    ),
    "flat chunks": build_png(
        build_chunk(b"tEXt", "name\0Zoë".encode()),
        build_chunk(b"tEXt", b"description\0A ferry pilot."),
        build_chunk(b"tEXt", b"first_message\0Ahoy, {{user}}."),
    ),
    "damaged picture": build_png(build_chunk(b"tEXt", b"chara\0" + PAYLOAD)).replace(b"IDAT", b"JUNK"),
    "CHARX": build_charx(build_card(3)),
    "CHARX behind a JPEG": build_charx(build_card(3), prefix=build_image("JPEG")),
}


@pytest.mark.parametrize("variant", CARD_VARIANTS)
def test_all_card_formats_parse_to_same_profile(variant):
    profile = read_card_content(CARD_VARIANTS[variant]).profile
    assert (profile.name, profile.identity, profile.greeting) == ("Zoë", "A ferry pilot.", "Ahoy, {{user}}.")
    assert profile.role_play


@pytest.mark.parametrize(
    ("content", "size"),
    [
        (CARD_VARIANTS["tEXt"], (8, 12)),
        (CARD_VARIANTS["CHARX behind a JPEG"], (8, 12)),
        (
            build_charx(
                build_card_with_icon("embeded://assets/a.webp"), {"assets/a.webp": build_image("WEBP", (5, 6))}
            ),
            (5, 6),
        ),
        (build_card_with_icon("data:image/png;base64," + base64.b64encode(build_image()).decode()), (8, 12)),
        (build_card_with_icon("data:image/png;base64,x"), None),
        (build_card_with_icon("ccdefault:"), None),
    ],
    ids=range(6),
)
def test_avatar_is_read_from_image_or_icon_asset(content, size):
    avatar = read_card_content(content).profile.avatar
    assert (avatar and Image.open(BytesIO(avatar)).size) == size


def test_icon_uri_outside_archive_is_not_opened(tmp_path):
    external_path = tmp_path / "private.png"
    external_path.write_bytes(build_image())
    for uri in (external_path.as_uri(), f"embeded://{external_path}", f"embeded://../../../../../..{external_path}"):
        assert read_card_content(build_charx(build_card_with_icon(uri))).profile.avatar is None


def test_http_icon_uri_is_not_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        assert (
            read_card_content(build_card_with_icon(f"http://127.0.0.1:{server.getsockname()[1]}/a.png")).profile.avatar
            is None
        )
        with pytest.raises(BlockingIOError):
            server.accept()


def test_nonstandard_field_values_are_coerced_to_text():
    profile = read_card_content(
        b'{"name": "", "first_mes": "a\nb \\ud83d", "scenario": 7, "description": ["c", "d"]}'
    ).profile
    assert (profile.name, profile.greeting) == ("From the file", "a\nb \ufffd")
    assert (profile.scenario, profile.identity) == ("7", "c\nd")


def test_lore_entry_flags_are_parsed_despite_use_regex():
    entry = {"keys": ["a.c"], "secondary_keys": ["b"], "content": "x", "use_regex": True, "position": 4}
    entries = [
        entry | {"constant": True, "selective": True, "extensions": {"selectiveLogic": 2, "probability": 30}},
        entry | {"selective": False, "extensions": {"probability": 30, "useProbability": False}},
        entry | {"keys": "d, e", "content": "@@dont_activate\nx"},
    ]
    first, second, third = read_card_content(build_card(3, character_book={"entries": entries})).lore
    assert (first.constant, first.second_keys, first.needs, first.chance) == (True, ("b",), SecondaryKeyLogic.NONE, 30)
    assert (second.second_keys, second.chance) == ((), 100)
    assert (third.keys, third.enabled) == (("d", "e"), False)


def test_world_info_and_v3_lorebooks_are_parsed():
    entry = {"uid": 0, "key": ["elf"], "keysecondary": ["bow"], "selective": True, "content": "x", "comment": "Elves"}
    entry |= {"disable": True, "order": 7, "scanDepth": 5, "caseSensitive": None, "matchWholeWords": False}
    (lore,) = read_card_content({"entries": {"0": entry | {"excludeRecursion": True, "sticky": 2}}}).entries
    assert (lore.title, lore.keys, lore.second_keys, lore.enabled) == ("Elves", ("elf",), ("bow",), False)
    assert (lore.order, lore.depth, lore.whole_words, lore.joins_chain) == (7, 5, False, False)
    assert lore.original["extensions"] == {"sticky": 2}
    book = read_card_content(
        {"spec": "lorebook_v3", "data": {"name": "Isles", "entries": [{"keys": ["a"], "content": "b"}]}}
    )
    assert (book.name, book.entries[0].content) == ("Isles", "b")


INVALID_CARDS = {
    "no character card in it. Many sites": build_image(),
    "picture with no character card": build_image("JPEG"),
    "RisuAI": build_png(build_chunk(b"tEXt", b"chara\0rcc||rccv1||abc")),
    "card in the picture is damaged": build_png(build_chunk(b"tEXt", b"chara\0abcde")),
    "far more text": build_png(build_chunk(b"zTXt", b"chara\0\0" + zlib.compress(bytes(100 << 20), 1))),
    "damaged or cut short": build_charx(build_card())[:-30],
    "no card.json": build_charx(build_card()).replace(b"card.json", b"cart.json"),
    "would unpack to 33 MB": build_charx(build_card(), {"card.json": " " * (33 << 20)}),
    "line 1, column 10": b'{"name": ',
    "nested too deeply": b'{"first_mes": "", "x": ' + b"[" * 500 + b"]" * 500 + b"}",
    "no character card or lorebook": {"name": "left-pad", "description": "Pads text", "version": "1.0"},
    "“description” should be text": build_card(description={"a": 1}),
    "more than 20,000 lore": {"entries": [{}] * 20_001},
    "lore is not a list of entries": {"entries": [1]},
    "have no “content”": {"entries": [{"title": "Monday", "text": "Dear diary"}]},
}


@pytest.mark.parametrize("cause", INVALID_CARDS)
def test_invalid_card_error_names_cause(cause):
    with pytest.raises(InputError, match=cause):
        read_card_content(INVALID_CARDS[cause])


def test_is_card_rejects_chat_keys():
    assert is_card(build_card())
    assert not is_card({"name", "type", "id", "messages"})


KEY_NAMES = """data name description first_mes alternate_greetings character_book entries keys key content extensions
companion facts style assets scan_depth token_budget priority selective selectiveLogic position creation_date"""
NAMES = st.sampled_from(KEY_NAMES.split())
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=4),
)
FIELDS = st.dictionaries(NAMES, JSON_VALUES, max_size=3)


@given(FIELDS, FIELDS)
def test_arbitrary_json_raises_input_error_or_round_trips(fields, entry):
    try:
        result = read_card_content(build_card(**{"character_book": {"entries": [{"content": "x"} | entry]}} | fields))
    except InputError:
        return
    if isinstance(result, CharacterCard):
        assert read_card_content(serialize_card(result, 3)).profile == result.profile


@given(st.sampled_from(["tEXt", "packed iTXt", "CHARX", "CHARX behind a JPEG"]), st.data())
def test_corrupt_file_parses_or_raises_input_error(variant, data):
    content = bytearray(CARD_VARIANTS[variant])
    for index in data.draw(st.lists(st.integers(0, len(content) - 1), min_size=1, max_size=4)):
        content[index] = data.draw(st.integers(0, 255))
    try:
        result = read_card_content(bytes(content))
    except InputError:
        return
    assert result.profile.name
