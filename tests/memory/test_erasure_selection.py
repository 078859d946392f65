"""What an erasure selects, offers and leaves, and what its tombstones exclude."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlmodel import select

from companion.core.types.erasure import ErasureKey
from companion.core.types.memories import Evidence, MemoryKind, PinReason
from companion.core.types.messages import Role
from companion.core.types.personas import LoreEntry, PersonaProfile
from companion.memory.erasure.fragments import cut_fragments, find_fragments
from companion.memory.erasure.phrases import PhraseMatcher
from companion.memory.suppression.tombstones import add_tombstones, load_tombstones
from companion.memory.text.terms import extract_content_terms
from companion.memory.text.tokens import tokenize_for_search
from companion.persona.lore import select_lore
from companion.store.tables.personas import LoreRow
from companion.store.tables.sources import SourceRow
from tests.safety.corruption import find_files_containing, read_user_messages
from tests.support.memories import insert_memory, insert_message, list_redacted_texts, load_memories

TWO_FACTS = "I have a cat called Miso and I'm allergic to peanuts"
SPELLING_VARIANTS = [
    ("Zorblax", "I met _Zorblax_ today"),
    ("Zorblax", "See Zorblax_divorce.pdf"),
    ("Ada Quill", "**Ada** Quill rang"),
    ("Zoë Müller", "Zoe Muller rang"),
    ("Jose", "Jose\u0301 rang"),
    ("Işık", "IŞIK aradı"),
    ("IŞIK", "Işık aradı"),
    ("Οδυσσέας", "Ο ΟΔΥΣΣΕΑΣ ήρθε"),
    ("Zorblax", "Ｚｏｒｂｌａｘ rang"),
    ("Zorblax", "Zor\u00adblax rang"),
    ("Anne-Marie", "Anne\u2011Marie rang"),
    ("Anne-Marie", "Anne\u00adMarie rang"),
    ("o'neil", "O’Neil came"),
    ("Don", "Don's van"),
    ("김민수", "김민수가 왔어요"),
    ("小明", "你好。小明来了。"),
    ("דוד", "דָּוִד הגיע"),
    ("محمد", "جاء مُحَمَّد"),
    ("C++", "I teach C++ now"),
    ("don't go", "Please don’t go"),
    ("🦊", "my 🦊 again"),
]
DOUBTFUL_MATCHES = [
    ("Kowalski", "The Kowalskis came"),
    ("party", "Two parties"),
    ("child", "Two children"),
    ("דניאל", "ולדניאל יש כלב"),
    ("محمد", "قلت لمحمد"),
    ("민수", "김민수가 왔어요"),
    ("Ada Quill", "Quill, Ada"),
    ("red fox", "It was red. Fox news said so"),
    ("Zorblax", "mail zorblax99 now"),
    ("C++", "vitamin C"),
]


def erase_from_text(phrase, text):
    matches = PhraseMatcher.from_phrases([phrase]).find_matches(text)
    return cut_fragments(text, find_fragments(text, matches.exact))


async def list_source_texts(db):
    return await db.read(lambda db: list(db.exec(select(SourceRow.text))))


async def import_messages(app, persona_id, path, texts, day=1):
    lines = [{"speaker": "Sam", "text": text, "time": f"2020-03-{day:02}T10:0{n}:00Z"} for n, text in enumerate(texts)]
    path.write_text("\n".join(map(json.dumps, lines)))
    return await app.imports.import_files([path], persona_id, me="Sam")


@pytest.mark.parametrize(("phrase", "text"), SPELLING_VARIANTS)
def test_spelling_variant_is_exact_match(phrase, text):
    assert PhraseMatcher.from_phrases([phrase]).has_exact_match(text)


@pytest.mark.parametrize(("phrase", "text"), DOUBTFUL_MATCHES)
def test_inflection_or_affix_is_doubtful_match(phrase, text):
    matches = PhraseMatcher.from_phrases([phrase]).find_matches(text)
    assert (matches.exact, bool(matches.doubtful)) == ([], True)


@pytest.mark.parametrize(
    ("phrase", "text"), [("Don", "I don't eat meat"), ("Don", "I don´t"), ("Al", "Also fine"), ("we're", "We won")]
)
def test_different_word_is_no_match(phrase, text):
    assert PhraseMatcher.from_phrases([phrase]).find_matches(text) is None


@given(st.text("aBsnté_İıß’'-*. \u00ad\u0301民수ΣςＡ", max_size=24))
def test_every_indexed_word_is_found_by_erasure(text):
    for word in filter(extract_content_terms, tokenize_for_search(text)):
        assert PhraseMatcher.from_phrases([word]).find_matches(text), word


@pytest.mark.parametrize(
    ("phrase", "text", "expected"),
    [
        ("Al", "Also fine. Al is not.", "Also fine."),
        ("小明", "你好。小明来了。", "你好。"),
        ("red fox", "A red\nfox ran. Bye.", "Bye."),
        ("100% (sure)", "Hi. I am 100% (sure) now.", "Hi."),
        ("Bo", '[{"name": "Al"}, {"name": "Bo", "age": 3}]', '[{"name": "Al"}]'),
        ("Bo", '{"Al": "12", "Bo": "34", "Cy": "56"}', '{"Al": "12", "Cy": "56"}'),
        ("Bo", "Al, " * 200 + "Bo Lee, Cy", "Al, " * 200 + "Cy"),
        ("Bo", "la " * 300 + "Bo " + "la " * 300, ("la " * 600).strip()),
    ],
    ids=range(8),
)
def test_cut_removes_sentence_record_or_field(phrase, text, expected):
    assert erase_from_text(phrase, text) == expected


async def test_variants_leave_store_and_backup_and_doubtful_matches_need_a_choice(app, app_db, robin_id):
    for text in ("_Zoë_ rang", "ZOE_divorce.pdf", "Ｚｏｅ left", "The Zoes came", "Two Zoeys", "I like tea"):
        await insert_message(app_db, robin_id, text)
    await app.backups.create_backup()
    preview = await app.memories.preview_erasure(phrase="zoe")
    assert [item.text for item in preview.selected] == ["_Zoë_ rang", "ZOE_divorce.pdf", "Ｚｏｅ left"]
    assert [item.text for item in preview.offered][:2] == ["The Zoes came", "Two Zoeys"]

    choices = {preview.selected[0].key: False, preview.offered[0].key: True}
    await app.memories.erase_content(phrase="zoe", choices=choices)
    [backup] = await app.backups.list_backups()
    expected = ["_Zoë_ rang", "Two Zoeys", "I like tea"]
    assert await list_redacted_texts(app_db) == read_user_messages(backup.path) == expected


async def test_preview_offers_what_recall_finds_by_meaning(app, app_db, robin_id):
    for text in ("The oncologist says the tumour is malignant", "I like tea"):
        await insert_message(app_db, robin_id, text)
    await app.search.drain_index_queue()
    recalled = [hit.text for hit in await app.search.recall_hits(robin_id, "my cancer diagnosis")]
    preview = await app.memories.preview_erasure(phrase="my cancer diagnosis")
    assert recalled
    assert ([item.text for item in preview.offered], preview.selected) == (recalled, [])


async def test_erase_message_only_offers_other_occurrences(app, app_db, robin_id):
    kit_id = (await app.personas.create_persona(PersonaProfile(name="Kit"))).id
    message_id = await insert_message(app_db, robin_id, "Good night!")
    other_text = "I'm allergic to peanuts. Good night!"
    allergy_id = await insert_memory(app_db, kit_id, "Allergic to peanuts", quote=other_text)
    await app.backups.create_backup()
    preview = await app.memories.preview_erasure(message_ids=[message_id])
    assert [[item.text for item in items] for items in (preview.selected, preview.offered)] == [
        ["Good night!"],
        [other_text],
    ]
    await app.memories.erase_content(message_ids=[message_id])
    await app.backups.restore_backup((await app.backups.list_backups())[0])
    assert (await list_redacted_texts(app_db), list(await load_memories(app_db))) == ([other_text], [allergy_id])


@pytest.mark.parametrize("selection", ["phrase", "memory"])
async def test_memory_with_two_facts_loses_one(app, app_db, robin_id, selection):
    memory_id = await insert_memory(app_db, robin_id, TWO_FACTS, safety=True)
    await app.backups.create_backup()
    cat_key = ErasureKey("memory", memory_id, "I have a cat called Miso")
    target = {"memory_ids": [memory_id], "choices": {cat_key: False}}
    target = {"phrase": "peanuts"} if selection == "phrase" else target
    assert [item.key for item in (await app.memories.preview_erasure(**target)).offered] == [cat_key]
    await app.memories.erase_content(**target)
    assert find_files_containing(app.paths, "peanut") == []
    for _ in range(2):
        [memory] = (await load_memories(app_db)).values()
        assert (memory.text, memory.pin is PinReason.SAFETY) == ("I have a cat called Miso", False)
        await app.backups.restore_backup((await app.backups.list_backups())[-1])


@pytest.mark.parametrize("selection", ["phrase", "memory"])
async def test_other_fact_from_the_same_message_stays(app, app_db, robin_id, selection):
    evidence = (Evidence(quote=TWO_FACTS, message_id=await insert_message(app_db, robin_id, TWO_FACTS)),)
    cat_id = await insert_memory(app_db, robin_id, "Has a cat called Miso", evidence=evidence)
    allergy_id = await insert_memory(app_db, robin_id, "Is allergic to peanuts", evidence=evidence)
    await app.backups.create_backup()
    await app.memories.erase_content(**{"phrase": "peanuts"} if selection == "phrase" else {"memory_ids": [allergy_id]})
    assert (list(await load_memories(app_db)), find_files_containing(app.paths, "peanut")) == ([cat_id], [])
    await app.backups.restore_backup((await app.backups.list_backups())[0])
    assert list(await load_memories(app_db)) == [cat_id]


async def test_unselected_dependent_memory_survives_its_message(app, app_db, robin_id):
    memory_id = await insert_memory(app_db, robin_id, "Keeps bees", quote="I keep bees")
    choices = {ErasureKey("memory", memory_id): False}
    assert len((await app.memories.preview_erasure(message_ids=[1])).memories) == 1
    await app.memories.erase_content(message_ids=[1], choices=choices)
    assert (await list_redacted_texts(app_db), list(await load_memories(app_db))) == ([], [memory_id])


async def test_each_sentence_of_a_page_can_be_unselected(app, app_db, robin_id):
    text = "- Zorblax welds\n- Zorblax sings\n- Teo bakes"
    page = await app.memories.create_memory(robin_id, text, kind=MemoryKind.TOPIC, title="Friends")
    await app.memories.erase_content(
        phrase="Zorblax", choices={ErasureKey("memory", page.id, "- Zorblax sings"): False}
    )
    assert (await load_memories(app_db))[page.id].text == "- Zorblax sings\n- Teo bakes"


async def test_one_line_json_document_loses_one_record(app, app_db, robin_id, tmp_path):
    contacts = [{"name": "Zorblax" if n == 250 else f"Person {n}", "phone": f"555-{n:04}"} for n in range(500)]
    await app_db.write(
        lambda tx: tx.add(SourceRow(persona_id=robin_id, name="a.json", text=json.dumps(contacts), changed_at=tx.now))
    )
    await app.memories.erase_content(phrase="Zorblax")
    assert json.loads((await list_source_texts(app_db))[0]) == contacts[:250] + contacts[251:]
    synced_text = (await app_db.read(load_tombstones)).remove_erased_sentences(json.dumps(contacts), "a.json")
    assert json.loads(synced_text) == contacts[:250] + contacts[251:]


async def test_erased_lore_key_is_removed(app, app_db, robin_id):
    await app.personas.save_lore(robin_id, LoreEntry(keys=("Zorblax", "forge"), content="The forge is hot."))
    await app.personas.save_lore(robin_id, LoreEntry(keys=("Zorblax",), content="A welder."))
    await app.memories.erase_content(phrase="Zorblax")
    rows = await app_db.read(lambda db: [(row.keys, row.enabled) for row in db.exec(select(LoreRow))])
    assert rows == [(["forge"], True), ([], False)]
    assert await app_db.read(select_lore, robin_id, ["Hello"], 500) == []


async def test_tombstones_survive_restoring_an_older_backup(app, app_db, robin_id, tmp_path):
    await app.backups.create_backup()
    texts = ["I owe Zorblax a lot of money for the van", "Nice weather"]
    await import_messages(app, robin_id, tmp_path / "chat.jsonl", texts)
    await app.memories.erase_content(phrase="Zorblax")
    await app_db.write(add_tombstones, ["This line was erased by release 0.1.0"], erased=True)
    await app.backups.restore_backup((await app.backups.list_backups())[0])
    await import_messages(app, robin_id, tmp_path / "chat.jsonl", [*texts, "This line was erased by release 0.1.0"])
    assert await list_redacted_texts(app_db) == ["Nice weather"]


@pytest.mark.parametrize(
    "rewrapped",
    [
        "I keep bees.\nI owe Zorblax a lot\nof money for the van\nThe hives are blue.",
        "I keep bees. I owe Zorblax a lot of money for the van The hives are blue.",
        "I keep bees. I owe\r\nZorblax a lot of money for the van The\r\nhives are blue.",
    ],
)
async def test_rewrapped_line_stays_out(app, app_db, robin_id, tmp_path, rewrapped):
    path = tmp_path / "notes.md"
    path.write_text("I keep bees.\nI owe Zorblax a lot of money for the van\nThe hives are blue.")
    await app.imports.import_files([path], robin_id, me="Sam")
    await app.memories.erase_content(phrase="Zorblax")
    path.write_text(rewrapped)
    await app.imports.import_files([path], robin_id, me="Sam")
    assert [" ".join(text.split()) for text in await list_source_texts(app_db)] == ["I keep bees. The hives are blue."]


async def test_erased_short_line_is_excluded_only_at_its_own_time(app, app_db, robin_id, tmp_path):
    await import_messages(app, robin_id, tmp_path / "a.jsonl", ["Yes", "Tea?"])
    await app.memories.erase_content(message_ids=[1])
    kit_id = (await app.personas.create_persona(PersonaProfile(name="Kit"))).id
    assert "1 that you erased" in (await import_messages(app, kit_id, tmp_path / "a.jsonl", ["Yes", "Tea?"])).summary
    await import_messages(app, robin_id, tmp_path / "b.jsonl", ["yes.", "Bye"], day=2)
    assert await list_redacted_texts(app_db) == ["Tea?", "Tea?", "yes.", "Bye"]
    assert (await app_db.read(load_tombstones)).remove_erased_sentences("Tea? Yes. Good.") == "Tea? Yes. Good."


async def test_trash_hides_reply_that_shares_no_word(app, app_db, robin_id):
    memory_id = await insert_memory(app_db, robin_id, "Has leukaemia", quote="I have leukaemia")
    await insert_message(app_db, robin_id, "It is scary")
    await insert_message(app_db, robin_id, "I'm so sorry. When does chemotherapy start?", Role.PERSONA)
    await app.memories.trash_memories([memory_id])
    assert await list_redacted_texts(app_db) == ["", "It is scary", ""]
    await app.memories.restore_memories([memory_id])
    assert (await list_redacted_texts(app_db))[-1] == "I'm so sorry. When does chemotherapy start?"


async def test_trash_keeps_reply_to_the_rest_of_the_message(app, app_db, robin_id):
    message_id = await insert_message(app_db, robin_id, "I have leukaemia. My roses are out.")
    await insert_message(app_db, robin_id, "Chemotherapy is hard. Which roses do you grow?", Role.PERSONA)
    evidence = (Evidence(quote="I have leukaemia", message_id=message_id),)
    await app.memories.trash_memories([await insert_memory(app_db, robin_id, "Has leukaemia", evidence=evidence)])
    assert await list_redacted_texts(app_db) == ["My roses are out.", "Which roses do you grow?"]
