import json
from dataclasses import replace

import pytest
from PIL import Image

from companion.core.errors import InputError
from companion.core.types.personas import LoreEntry
from companion.importing.cards.reader import read_card_from_path
from tests.importing.cards.samples import build_card, build_charx, build_chunk, build_image, build_png, encode_card

ENTRY = {"keys": ["ferry"], "content": "It leaves at six.", "position": "after_char", "extensions": {"depth": 4}}
FULL_CARD = build_card(
    3,
    alternate_greetings=["Late again."],
    tags=["sea"],
    future={"a": [1, None]},
    creation_date=1_700_000_000_000,
    extensions={"risuai": {"bias": []}},
    assets=[{"type": "emotion", "uri": "embeded://a.png"}, {"type": "icon", "uri": "ccdefault:"}],
    character_book={"name": "Isles", "token_budget": 500, "extensions": {"x": 1}, "entries": [ENTRY]},
) | {"fav": True}


@pytest.fixture
def import_card(app, robin_id, tmp_path):
    async def import_content(content):
        path = tmp_path / "brought"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return await app.personas.import_card(path, robin_id)

    return import_content


async def test_imported_card_creates_persona_with_triggerable_lore(app, import_card, run_turn, model):
    result = await import_card(FULL_CARD)
    assert result.summary == "Added Zoë, with 1 lore entry."
    (greeting,) = await app.chat.open(result.persona_id).list_messages()
    assert (greeting.text, len(greeting.version_ids)) == ("Ahoy, Sam.", 2)
    await run_turn("Hello", result.persona_id)
    assert "You are Zoë in a story" in model.last_prompt
    assert "leaves at six" not in model.last_prompt
    await run_turn("When is the ferry?", result.persona_id)
    assert "leaves at six" in model.last_prompt


async def test_reimported_card_is_deduplicated_across_formats_and_edits(app, import_card):
    first = await import_card(FULL_CARD)
    await app.personas.edit_persona(first.persona_id, name="Captain")
    for content in (
        FULL_CARD,
        build_charx(FULL_CARD),
        build_png(build_chunk(b"tEXt", b"chara\0" + encode_card(FULL_CARD))),
    ):
        assert await import_card(content) == replace(first, is_new=False, summary="Captain is already here.")
    await app.personas.delete_persona(first.persona_id)
    assert (await import_card(FULL_CARD)).is_new


async def test_different_card_with_same_name_gets_numbered_name(app, import_card):
    await import_card(build_card())
    second = await app.personas.get_persona((await import_card(build_card(description="A baker."))).persona_id)
    assert (second.name, second.profile.nickname) == ("Zoë 2", "Zoë")


async def test_lorebook_import_adds_only_new_entries_and_is_undoable(app, robin_id, import_card):
    await import_card({"entries": [ENTRY]})
    result = await import_card({"entries": [ENTRY, ENTRY | {"content": "It is red."}]})
    assert result.summary == "Added 1 lore entry to Robin."
    await app.undo()
    assert [entry.content for entry in (await app.personas.list_lore(robin_id)).values()] == ["It leaves at six."]


async def test_export_includes_edits_and_preserves_unknown_fields(app, import_card, tmp_path):
    persona_id = (await import_card(FULL_CARD)).persona_id
    await app.personas.edit_persona(persona_id, identity="Retired.")
    await app.personas.export_card(persona_id, tmp_path / "out.json")
    document = json.loads((tmp_path / "out.json").read_bytes())
    data, book = document["data"], document["data"]["character_book"]
    assert (document["fav"], document["description"], data["description"]) == (True, "Retired.", "Retired.")
    assert (data["tags"], data["future"], data["extensions"]["risuai"]) == (["sea"], {"a": [1, None]}, {"bias": []})
    assert (data["creation_date"], data["assets"]) == (1_700_000_000, [{"type": "icon", "uri": "ccdefault:"}])
    assert (book["name"], book["token_budget"], book["extensions"]) == ("Isles", 500, {"x": 1})
    assert (book["entries"][0]["position"], book["entries"][0]["extensions"]["depth"]) == ("after_char", 4)


@pytest.mark.parametrize("name", ["out.json", "out.PNG"])
async def test_export_round_trips_profile_except_about_user(app, robin_id, tmp_path, name):
    changes = {"style": "Terse.", "facts": {"occupation": "Pilot"}, "about_user": "Has asthma.", "tagline": "Hi"}
    profile = (await app.personas.edit_persona(robin_id, **changes)).profile
    entry = LoreEntry(keys=("a",), second_keys=("b",), content="c", chance=40, depth=3, order=1, priority=2)
    await app.personas.save_lore(robin_id, entry)
    await app.personas.export_card(robin_id, tmp_path / name)
    parsed_card = read_card_from_path(tmp_path / name)
    assert replace(parsed_card.profile, avatar=None) == replace(profile, about_user="")
    assert replace(parsed_card.lore[0], original={}) == entry
    assert not (await app.personas.import_card(tmp_path / name, robin_id)).is_new


async def test_exported_png_has_no_stale_chunks(app, import_card, tmp_path):
    result = await import_card(
        build_png(build_chunk(b"tEXt", b"Chara\0" + encode_card(FULL_CARD)), build_chunk(b"tEXt", b"Comment\0old"))
    )
    await app.personas.export_card(result.persona_id, tmp_path / "out.png")
    with Image.open(tmp_path / "out.png") as image:
        assert (list(image.text), image.size) == (["chara", "ccv3"], (8, 12))


async def test_import_pipeline_detects_cards_in_all_file_formats(app, robin_id, tmp_path):
    files = {
        "a.json": json.dumps(build_card(name="A")).encode(),
        "b.png": build_png(build_chunk(b"tEXt", b"chara\0" + encode_card(build_card(name="B")))),
        "c.charx": build_charx(build_card(3, name="C")),
        "d.jpeg": build_charx(build_card(3, name="D"), prefix=build_image("JPEG")),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    report = await app.imports.import_files([tmp_path / name for name in files], robin_id)
    assert report.problems == ()
    assert [persona.name for persona in await app.personas.list_personas()] == ["Robin", "A", "B", "C", "D"]


async def test_missing_card_error_names_file(app, robin_id, tmp_path):
    with pytest.raises(InputError, match=r"gone\.png can't be imported"):
        await app.personas.import_card(tmp_path / "gone.png", robin_id)
