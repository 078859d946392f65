from dataclasses import replace

import pytest

from companion.importing.cards.reader import read_card_from_path
from companion.importing.cards.serialization import parse_card, serialize_card
from companion.store.tables.personas import LoreRow, PersonaRow
from tests.importing.samples import fetch_rows, parse_files, write_file, write_zip

AGNAI_BOOK = {"kind": "memory", "entries": [{"entry": "It floods.", "keywords": ["pier"], "weight": 3}]}
RISU_BOOK = {"type": "risu", "data": [{"key": "pier", "content": "It floods.", "insertorder": 3}]}
CHARACTERS = {
    "agnai.json": {"name": "Mira", "greeting": "Hi", "persona": {"attributes": {"text": ["Mends nets."]}}},
    "cai.json": {"character": {"name": "Mira", "greeting": "Hi", "definition": "Mends nets.\nEND_OF_DIALOG"}},
    "textgen.json": {"name": "Mira", "greeting": "Hi", "context": "Mends nets."},
    "textgen.yaml": "name: Mira\ngreeting: Hi\ncontext: |-\n  Mends nets.\n",
    "vtuber.yaml": "character_config:\n  character_name: Mira\n  persona_prompt: Mends nets.\n  api_key: secret\n",
}


def build_card(name, **data):
    return {"spec": "chara_card_v2", "data": {"name": name, "first_mes": "Hello.", **data}}


@pytest.mark.parametrize("name", CHARACTERS)
def test_character_of_another_app_keeps_its_definition(tmp_path, name):
    path = write_file(tmp_path / name, CHARACTERS[name])
    card = read_card_from_path(path)
    assert (card.profile.name, card.profile.identity) == ("Mira", "Mends nets.")
    assert "secret" not in str(card.original)
    assert len(parse_files(path).inputs.cards) == 1


@pytest.mark.parametrize("book", [AGNAI_BOOK, RISU_BOOK])
def test_lorebook_of_another_app_keeps_its_entries(tmp_path, book):
    path = write_file(tmp_path / "book.json", book)
    (entry,) = read_card_from_path(path).entries
    assert (entry.content, entry.keys, entry.order) == ("It floods.", ("pier",), 3)
    assert len(parse_files(path).inputs.cards) == 1


@pytest.mark.parametrize(("settings", "expected"), [({}, True), ({"recursive_scanning": False}, False)])
def test_lore_is_recursive_unless_the_card_disables_it(tmp_path, settings, expected):
    card = build_card("Mira", character_book={"entries": [{"keys": ["a"], "content": "b"}], **settings})
    assert read_card_from_path(write_file(tmp_path / "a.json", card)).profile.lore_chains is expected


async def test_each_card_gets_its_own_world_and_unknown_macros_are_named(app, robin_id, tmp_path):
    files = {
        f"worlds/{name}.json": {"entries": {"0": {"key": ["x"], "content": name}}} for name in ("Sea", "Sky", "Ice")
    }
    files["characters/a.json"] = build_card("Mira", extensions={"world": "Sky"}, description="{{getvar::x}} {{char}}")
    files["characters/b.json"] = build_card("Tam", extensions={"world": "Sea"})
    report = await app.imports.import_files([write_zip(tmp_path / "a.zip", files)], robin_id)
    names = {row.id: row.name for row in await fetch_rows(app, PersonaRow)}
    assert [(names[row.persona_id], row.content) for row in await fetch_rows(app, LoreRow)] == [
        ("Mira", "Sky"),
        ("Tam", "Sea"),
    ]
    assert report.notices == ("Mira uses macros that Companion doesn't run: {{getvar}}.",)
    assert "Ice.json" in report.skipped[0]


async def test_character_note_is_inserted_at_its_depth(app, robin_id, model, run_turn, tmp_path):
    card = build_card("Mira", extensions={"depth_prompt": {"prompt": "{{char}} limps.", "depth": 2}})
    report = await app.imports.import_files([write_file(tmp_path / "a.json", card)], robin_id)
    for text in ("first", "second", "third"):
        await run_turn(text, report.persona_id)
    texts = [
        message.text
        for message in next(
            item for item in reversed(model.requests) if "third" in item.messages[-1].text and len(item.messages) > 4
        ).messages
    ]
    assert texts[-3] == "second\n\n<directions>\nMira limps.\n</directions>"
    assert sum("limps" in text for text in texts) == 1


def test_edited_character_note_is_exported_at_its_depth():
    card = parse_card(build_card("Mira", extensions={"depth_prompt": {"prompt": "Limps.", "depth": 2}}), "")
    assert card.profile.character_note == "Limps."
    for text in ("Runs.", ""):
        exported = serialize_card(replace(card, profile=replace(card.profile, character_note=text)), 3)
        assert exported["data"]["extensions"]["depth_prompt"] == {"prompt": text, "depth": 2}
