from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from companion.core.types.memories import EntityKind, Evidence, MemoryKind, Tier
from companion.core.types.messages import Role
from companion.core.types.personas import PersonaProfile
from companion.store.tables.memories import MemoryRow
from tests.benchmarks.recall_cases import CASES, find_failures, write_history
from tests.support.history import append_messages, query_rows, recall_hits, recall_texts, update_row
from tests.support.memories import insert_memory


async def test_recall_miss_rates_are_within_limits(app, robin_id, tmp_path):
    write_history(tmp_path / "history.jsonl")
    await app.imports.import_files([tmp_path / "history.jsonl"], robin_id, me="Sam", as_persona="Robin")
    failures = await find_failures(app, robin_id)
    max_miss_rates = {"statements": 0.25, "follow_ups": 0.1, "short_but_not_small_talk": 0.1, "small_talk": 0.05}
    assert {
        group: lines for group, lines in failures.items() if len(lines) > max_miss_rates[group] * len(CASES[group])
    } == {}
    assert "I'm ordering pad thai" not in failures["statements"]
    assert await recall_texts(app, robin_id, "What is the square root of a matrix?") == []


async def test_recall_is_limited_to_persona_and_shared_scopes(app, robin_id):
    other = (await app.personas.create_persona(PersonaProfile(name="Kit"))).id
    await append_messages(app, other, "My locker code is 4821")
    await app.memories.create_memory(other, "The locker is blue")
    await app.memories.create_memory(other, "The locker is at the pool", scope=None)
    for _ in ("before embedding", "after"):
        assert await recall_texts(app, robin_id, "locker") == ["The locker is at the pool"]
        assert len(await recall_texts(app, other, "locker")) == 3
        assert await app.search.search_messages(robin_id, "locker") == []
        await app.run_pending_work()


async def test_pronouns_and_names_resolve_to_user_or_persona(app, robin_id):
    await append_messages(app, robin_id, "My favourite colour is green")
    await append_messages(app, robin_id, "My favourite colour is purple", role=Role.PERSONA)
    for possessive, colour in [("my", "green"), ("your", "purple"), ("Sam's", "green"), ("Robin's", "purple")]:
        assert colour in (await recall_texts(app, robin_id, f"What is {possessive} favourite colour?"))[0]


async def test_recall_finds_answer_through_preceding_question(app, robin_id):
    await append_messages(app, robin_id, "Which city were you born in?", role=Role.PERSONA)
    await append_messages(app, robin_id, "Trondheim")
    hit, *_ = await recall_hits(app, robin_id, "Where was I born?")
    assert (hit.text, "Answers a question like this" in hit.reason) == ("Trondheim", True)


@pytest.mark.parametrize(
    ("date_text", "expected"),
    [
        ("yesterday", "kayak"),
        ("last Tuesday", "quilt"),
        ("in March", "tulips"),
        ("two summers ago", "Rarotonga"),
        ("on 19.01.2024", "snow"),
    ],
)
async def test_date_query_uses_user_time_zone(app, robin_id, clock, date_text, expected):
    clock.timezone = ZoneInfo("Pacific/Auckland")
    for time, text in [
        ("2024-01-19 00:30", "So much snow"),
        ("2025-01-15 12:00", "Rarotonga is hot"),
        ("2025-03-12 12:00", "The tulips are up"),
        ("2026-06-09 00:30", "Sewing a quilt"),
        ("2026-06-11 00:30", "Patched the kayak"),
        ("2026-06-12 00:30", "Burnt the toast"),
    ]:
        clock.time = datetime.fromisoformat(time).replace(tzinfo=clock.timezone)
        await append_messages(app, robin_id, text)
    (result,) = await recall_texts(app, robin_id, f"What did we talk about {date_text}?")
    assert expected in result


async def test_date_query_matches_event_date(app, robin_id):
    day = datetime(2026, 6, 11, tzinfo=UTC)
    await app.memories.create_memory(
        robin_id, "Dentist", kind=MemoryKind.EVENT, starts_at=day, ends_at=day + timedelta(days=1)
    )
    assert await recall_texts(app, robin_id, "What do I have tomorrow?") == ["Dentist"]


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("我对花生过敏", "花生"),
        ("我养了一只猫", "我的猫叫什么"),
        ("来週は東京タワーに行きます", "タワー"),
        ("Zoë's CRÈME brûlée", "creme BRULEE"),
        ("어제 서울에서 왔어요", "서울"),
    ],
)
async def test_keyword_search_supports_non_ascii_scripts(app, robin_id, text, query):
    await append_messages(app, robin_id, "今天下雨了", text, "A plain line")
    assert (await recall_texts(app, robin_id, query))[0] == text
    assert (await app.search.search_messages(robin_id, text[:3]))[0].text == text


def test_query_syntax_characters_are_treated_as_text(runner, app, robin_id):
    runner.run(append_messages(app, robin_id, "I keep bees"))
    special_strings = st.sampled_from(
        ['"', "*", " NEAR(", " OR ", "-", "terms:", "^", "🐝", "\0", "\ud800", "'", "%", "[SEP]", "é", "漢"]
    )

    @given(st.lists(special_strings | st.text(max_size=3), max_size=6))
    def check_query(parts):
        text = "".join(parts)
        runner.run(app.search.search_messages(robin_id, text))
        assert runner.run(recall_texts(app, robin_id, f"Do I keep bees {text}")) == ["I keep bees"]

    check_query()


async def test_long_message_matches_any_chunk_and_yields_one_hit(app, robin_id):
    filler = "The meeting went on and on about budgets. " * 300
    (message,) = await append_messages(
        app, robin_id, f"{filler}Then a flamingo walked in. {filler}At last we ate dumplings."
    )
    await app.run_pending_work()
    for query, word in [("pink bird", "flamingo"), ("dumplings", "dumplings"), (filler * 10, "budgets")]:
        (hit,) = [hit for hit in await recall_hits(app, robin_id, query) if hit.kind == "message"]
        assert (hit.message_ids, word in hit.text) == ((message,), True)


async def test_message_and_derived_memory_merge_into_one_hit(app, robin_id, run_turn):
    for _ in range(3):
        await run_turn("My cat is Miso")
    (hit,) = [hit for hit in await recall_hits(app, robin_id, "What is my cat called?") if "Miso" in hit.text]
    assert (hit.kind, len(hit.message_ids)) == (MemoryKind.FACT, 1)

    await run_turn("I work as a nurse. The canteen there serves dreadful soup.")
    (hit,) = [hit for hit in await recall_hits(app, robin_id, "What is my job?") if "nurse" in hit.text]
    assert (hit.kind, "soup" in hit.text, hit.memory_id is not None) == ("message", True, True)


async def test_recall_excludes_current_message(app, robin_id, run_turn):
    message = await run_turn("My cat is Miso")
    assert (
        await recall_texts(app, robin_id, message.text, excluded_message_ids=frozenset([message.id, message.id + 1]))
        == []
    )


async def test_hit_for_corrected_statement_includes_correction(app, robin_id, run_turn):
    await run_turn("My sister is Ana. She restores antique clocks in a tiny workshop.")
    (memory,) = [
        entry.memory for entry in await app.memories.list_live_memories(robin_id) if "Ana" in entry.memory.text
    ]
    await app.memories.edit_memory(memory.id, text="My sister is Anna")
    hits = await recall_hits(app, robin_id, "Who restores clocks?")
    assert [newer.text for hit in hits if "Ana." in hit.text for newer in hit.newer] == ["My sister is Anna"]


@pytest.mark.parametrize(
    ("texts", "query"),
    [
        (("I'm from Texas.", "I'm in Texas."), "What about Texas?"),
        (("I take the pill before lunch.", "I take the pill after lunch."), "When do I take the pill?"),
    ],
)
async def test_texts_differing_by_stop_word_are_not_deduplicated(app, robin_id, texts, query):
    await append_messages(app, robin_id, *texts)
    assert set(await recall_texts(app, robin_id, query)) == set(texts)


async def test_recall_limits_near_duplicates(app, robin_id):
    await append_messages(
        app, robin_id, *(f"I drank green tea this morning, day {day}" for day in range(60)), "Oolong is my favourite"
    )
    await append_messages(app, robin_id, "I like coffee", "I like coffee!", "I don't like coffee")
    await app.run_pending_work()
    results = await recall_texts(app, robin_id, "Which tea do I drink?")
    assert "Oolong is my favourite" in results
    assert sum("green tea" in text for text in results) <= 3
    assert sum("coffee" in text for text in await recall_texts(app, robin_id, "coffee")) == 2


async def test_importance_does_not_outrank_better_match(app, robin_id):
    important_memory = await app.memories.create_memory(
        robin_id, "I nearly died when my car crashed on the bridge", importance=10
    )
    await update_row(app, MemoryRow, important_memory.id, impact=-10)
    await app.memories.create_memory(robin_id, "My car is parked on level three", importance=1)
    await append_messages(app, robin_id, "I bought a blue stapler")
    assert (await recall_texts(app, robin_id, "Where is my car parked?"))[0] == "My car is parked on level three"
    assert await recall_texts(app, robin_id, "What colour is my stapler?") == ["I bought a blue stapler"]


async def test_cold_memory_needs_strong_match_except_in_search(app, services, robin_id):
    memory = await app.memories.create_memory(robin_id, "I played the cello at school", tier=Tier.WARM)
    assert await recall_texts(app, robin_id, "There is an orchestra in town") == [memory.text]
    await update_row(app, MemoryRow, memory.id, tier=Tier.COLD)
    assert await recall_texts(app, robin_id, "There is an orchestra in town") == []
    assert await recall_texts(app, robin_id, "Did I play the cello?") == [memory.text]
    for query in ("cel", "playi", "musical instrument"):
        assert [key for key, _ in await services.recall.search_memories(robin_id, query, 5)] == [memory.id]


async def test_recall_excludes_expired_note(app, robin_id, clock):
    await app.memories.create_memory(
        robin_id, "On the train to Leeds", kind=MemoryKind.NOTE, lifetime=timedelta(hours=2)
    )
    assert await recall_texts(app, robin_id, "Leeds") != []
    clock.advance(hours=3)
    assert await recall_texts(app, robin_id, "Leeds") == []


async def test_alias_query_recalls_entity_memories(app, robin_id):
    await app.memories.create_memory(robin_id, "Margarethe restores clocks")
    assert await recall_texts(app, robin_id, "Zuzu rang") == []
    entity = await app.entities.create_entity(robin_id, "Margarethe", EntityKind.PERSON)
    await app.entities.edit_entity(entity, aliases=["Margarethe", "Zuzu"])
    assert await recall_texts(app, robin_id, "Zuzu rang") == ["Margarethe restores clocks"]


async def test_message_search_finds_small_talk_and_recall_is_read_only(app, robin_id):
    await append_messages(app, robin_id, "ok then", "The Who played")
    before = await query_rows(app, "SELECT * FROM segment")
    assert [hit.text for hit in await app.search.search_messages(robin_id, "ok")] == ["ok then"]
    assert [hit.text for hit in await app.search.search_messages(robin_id, "the who")] == ["The Who played"]
    assert await recall_texts(app, robin_id, "Which band played?") != []
    assert await query_rows(app, "SELECT * FROM segment") == before


async def test_about_me_question_is_not_small_talk(app, robin_id):
    await append_messages(app, robin_id, "I live in Leeds", "The printer jammed")
    assert await recall_texts(app, robin_id, "What do you know about me?") == ["I live in Leeds"]
    for line in ("you know", "tell me more"):
        assert await recall_texts(app, robin_id, line) == []


async def test_nickname_is_inferred_from_greetings(app, robin_id):
    await append_messages(
        app, robin_id, "Hey Sammy!", "Hi Sammy, how are you?", "Hello Sammy.", "I drive a van", role=Role.PERSONA
    )
    await append_messages(app, robin_id, "I drive a tractor")
    assert (await recall_texts(app, robin_id, "What does Sammy drive?"))[0] == "I drive a tractor"


async def test_summary_hit_includes_superseding_memories(app, app_db, robin_id, clock):
    old_id = await insert_memory(app_db, robin_id, "I live in Lisbon")
    (latest_id,) = await append_messages(app, robin_id, "The trams are noisy")
    evidence = tuple(
        Evidence(quote=quote, message_id=key) for key, quote in [(latest_id - 1, "Lisbon"), (latest_id, "trams")]
    )
    await insert_memory(
        app_db, robin_id, "Talked about Lisbon and its trams", kind=MemoryKind.SUMMARY, evidence=evidence
    )
    clock.advance(days=1)
    await insert_memory(app_db, robin_id, "I live in Porto", supersedes=old_id)
    (summary,) = [hit for hit in await recall_hits(app, robin_id, "Lisbon trams") if hit.kind == MemoryKind.SUMMARY]
    assert [newer.text for newer in summary.newer] == ["I live in Porto"]
