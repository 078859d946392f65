from io import BytesIO

import pytest
from PIL import Image

from companion.core.errors import InputError
from companion.core.text import estimate_tokens
from companion.core.types.facts import FACTS
from companion.core.types.memories import MemoryKind, MemoryOrigin, MemoryStatus, MemorySubject
from companion.core.types.personas import LoreEntry, Mood, PersonaProfile
from companion.persona.prompt import build_persona_prompt
from companion.store.tables.memories import MemoryRow
from companion.store.tables.personas import PersonaRow


def insert_memory(tx, persona_id, text, **columns):
    times = dict.fromkeys(("said_at", "changed_at", "moved_at"), tx.now)
    columns = {"kind": MemoryKind.FACT, "origin": MemoryOrigin.USER, "tokens": 5} | times | columns
    return tx.insert(MemoryRow(persona_id=persona_id, text=text, **columns)).id


async def test_resolve_creates_starter_with_greeting_in_empty_store(app):
    app.settings.update_section("user", name="Sam")
    assert await app.personas.get_current_persona() is None
    robin = await app.personas.resolve_persona(None)
    assert [await app.personas.resolve_persona(None), await app.personas.resolve_persona(" ROBIN")] == [robin, robin]
    (greeting,) = await app.chat.open(robin.id).list_messages()
    assert greeting.text.startswith("Hi Sam, I'm Robin.")
    with pytest.raises(InputError, match=r"no persona called Rob\. Choose from: Robin"):
        await app.personas.resolve_persona("Rob")


async def test_starter_prompts_fit_small_context_window(app, app_db):
    assert [starter.name for starter in app.personas.list_starters()] == ["Robin", "Ines", "Kit"]
    for starter in app.personas.list_starters():
        persona = await app.personas.create_persona(starter)
        text = await app_db.read(build_persona_prompt, persona.id, "Sam")
        assert estimate_tokens(text) < 320
        assert "{{" not in text


async def test_current_persona_persists_across_restart(app, robin_id, open_app):
    kit = await app.personas.create_persona(PersonaProfile(name="Kit"))
    assert (await app.personas.get_current_persona()).id == robin_id
    await app.personas.switch_persona(kit.id)
    await app.close()
    assert await (await open_app()).personas.get_current_persona() == kit


async def test_other_greetings_become_versions_of_first_message(app):
    persona = await app.personas.create_persona(
        PersonaProfile(name="Kit", greeting="One", other_greetings=("Two", "", "One", "Three"))
    )
    conversation = app.chat.open(persona.id)
    (first,) = await conversation.list_messages()
    assert (first.text, len(first.version_ids)) == ("One", 3)
    await conversation.select_version(first.version_ids[2])
    assert [message.text for message in await conversation.list_messages()] == ["Three"]


async def test_prompt_includes_profile_except_notes_and_tagline(app, robin_id, run_turn, model):
    await app.personas.edit_persona(
        robin_id,
        nickname="Rob",
        about_user="<USER> keeps bees.",
        style="Whisper.",
        personality="Shy.",
        scenario="{{CHAR}} is on a ferry.",
        examples="<START>\n{{user}}: Tea?\n{{char}}: Always.",
        system_prompt="Rhyme. {{original}}",
        last_instructions="Mind {{user}}'s bees.",
        notes="Made on a Tuesday.",
        tagline="Pick me.",
        facts={"occupation": "Pilot"},
    )
    await app.personas.save_lore(robin_id, LoreEntry(keys=("harbour",), content="{{user}} owns the harbour."))
    await run_turn("Is the harbour near?")
    for expected_text in [
        "Rhyme. You are Rob, talking with Sam.",
        "Sam keeps bees.",
        "Whisper.",
        "Shy.",
        "Rob is on a ferry.",
        "Sam: Tea?\nRob: Always.",
        "Mind Sam's bees.",
        "occupation: Pilot",
        "Sam owns the harbour.",
    ]:
        assert expected_text in model.last_prompt
    assert "Made on a" not in model.last_prompt
    assert "Pick me" not in model.last_prompt


async def test_examples_are_dropped_to_fit_token_budget(app, app_db, robin_id):
    await app.personas.edit_persona(robin_id, examples="<START>short<start>" + "long " * 500)
    text = await app_db.read(build_persona_prompt, robin_id, "Sam", 300)
    assert text.endswith("short")


async def test_identity_edits_create_revisions_and_undo_removes_them(app, robin_id, clock):
    await app.personas.edit_persona(robin_id, identity="Second")
    await app.personas.edit_persona(robin_id, identity="Second, longer", coalesce=True)
    clock.advance(days=1)
    await app.personas.edit_persona(robin_id, identity="Third")
    revisions = await app.personas.list_revisions(robin_id, "identity")
    assert [item.text for item in revisions] == ["Second, longer", "A kind friend."]
    assert revisions[0].replaced_at == clock.now()
    await app.undo()
    assert (await app.personas.get_persona(robin_id)).profile.identity == "Second, longer"
    assert len(await app.personas.list_revisions(robin_id, "identity")) == 1


async def test_edit_merges_facts_and_deletes_empty_values(app, robin_id):
    assert len(FACTS) == 15
    await app.personas.edit_persona(robin_id, facts={"gender": "Woman", "time_zone": "Asia/Tokyo"})
    persona = await app.personas.edit_persona(robin_id, facts={"gender": " ", "birth_date": "1990-04-23"})
    assert persona.profile.facts == {"birth_date": "1990-04-23", "time_zone": "Asia/Tokyo"}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"name": " \n"}, "needs a name"),
        ({"name": "x" * 81}, "at most 80"),
        ({"identity": "x" * 200_001}, "longer than 200,000"),
        ({"facts": {"birth_date": "1990-02-30"}}, "not a date"),
        ({"facts": {"time_zone": "../etc"}}, "not a time zone"),
    ],
)
async def test_invalid_edit_raises_and_leaves_persona_unchanged(app, robin_id, change, cause):
    before = await app.personas.get_persona(robin_id)
    with pytest.raises(InputError, match=cause):
        await app.personas.edit_persona(robin_id, **change)
    assert await app.personas.get_persona(robin_id) == before


async def test_mood_expires_after_twelve_hours(app, app_db, robin_id, clock):
    mood = {"mood": "glad", "mood_energy": 4, "mood_user_seemed": "tired", "mood_at": clock.now()}
    await app_db.write(lambda tx: tx.require_row(PersonaRow, robin_id).sqlmodel_update(mood))
    clock.advance(hours=11, minutes=59)
    assert (await app.personas.get_persona(robin_id)).mood == Mood(label="glad", energy=4, user_seemed="tired")
    clock.advance(minutes=1)
    assert (await app.personas.get_persona(robin_id)).mood is None


async def test_duplicate_copies_lore_but_not_messages(app, robin_id, run_turn):
    await app.personas.save_lore(robin_id, LoreEntry(keys=("a",), content="b"))
    await run_turn("Hello")
    copy, second = await app.personas.duplicate_persona(robin_id), await app.personas.duplicate_persona(robin_id)
    assert (copy.name, second.name, copy.profile.identity) == ("Robin 2", "Robin 3", "A kind friend.")
    assert list((await app.personas.list_lore(copy.id)).values()) == [LoreEntry(keys=("a",), content="b")]
    assert await app.chat.open(copy.id).list_messages() == []


async def test_insights_exclude_story_superseded_and_other_persona_memories(app, app_db, robin_id):
    other = await app.personas.create_persona(PersonaProfile(name="Kit"))

    def insert_memories(tx):
        insert_memory(tx, robin_id, "I ramble", kind=MemoryKind.THOUGHT, subject=MemorySubject.PERSONA)
        insert_memory(tx, other.id, "I am Kit", kind=MemoryKind.THOUGHT, subject=MemorySubject.PERSONA)
        insert_memory(tx, robin_id, "Likes tea")
        insert_memory(tx, None, "Has asthma", importance=9)
        insert_memory(tx, robin_id, "Is a dragon", subject=MemorySubject.STORY)
        insert_memory(tx, robin_id, "Lives in Lisbon", status=MemoryStatus.SUPERSEDED)
        insert_memory(tx, other.id, "Told only Kit")

    await app_db.write(insert_memories)
    insights = await app.personas.get_insights(robin_id)
    assert [item.text for item in insights.about_persona] == ["I ramble"]
    assert ([item.text for item in insights.about_user], insights.about_user_count) == (["Has asthma", "Likes tea"], 2)


async def test_avatar_is_resized_rotated_and_stripped_of_metadata(app, robin_id, tmp_path):
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x013B: "Photographer"})
    Image.new("RGB", (3000, 1500)).save(tmp_path / "photo.jpg", exif=exif, comment="Photographer")
    await app.personas.set_avatar(robin_id, tmp_path / "photo.jpg")
    avatar = (await app.personas.get_persona(robin_id)).profile.avatar
    assert Image.open(BytesIO(avatar)).size == (384, 768)
    assert b"Photographer" not in avatar
    (tmp_path / "words.png").write_text("not a picture")
    with pytest.raises(InputError, match="picture can't be read"):
        await app.personas.set_avatar(robin_id, tmp_path / "words.png")
