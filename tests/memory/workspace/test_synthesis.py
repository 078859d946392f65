import pytest

from companion.core.errors import ModelError, ModelErrorKind
from companion.core.types.memories import MemoryKind
from companion.core.types.workspace import SourceTrack, SyncReport
from tests.support.consolidation import (
    find_line_number,
    list_evidence,
    list_live_memories,
    list_live_texts,
    list_request_inputs,
    make_extracted_item,
    route_all_to_page,
    script_responses,
)

COFFEE_SKILL = """# Brewing

Use this for pour-over coffee.

1. Rinse the filter.
2. Grind 18 grams of beans.
3. Pour slowly.

```
timer start 180
```
"""


@pytest.fixture
def embedded_texts(services, monkeypatch):
    recorded_texts = []
    original_method = services.embedder.embed_with_words
    monkeypatch.setattr(
        services.embedder, "embed_with_words", lambda texts: recorded_texts.extend(texts) or original_method(texts)
    )
    return recorded_texts


async def test_sources_are_searchable_and_extraction_is_deferred_without_model(
    app, robin_id, model, clock, write_file, sync_directory, recall_text
):
    model.default_structured_response = ModelError("No model is set up.", error_kind=ModelErrorKind.NOT_CONFIGURED)
    write_file("chat/a.md", "I keep bees on the roof.")
    write_file("chat/b.md", "I grow chillies.")
    await sync_directory()
    await app.run_pending_work()
    await app.run_pending_work()
    assert "roof" in await recall_text("bees")
    assert {entry.waiting_because for entry in await app.workspace.list_documents(robin_id)} == {"No model is set up."}
    assert len(model.requests) == 1

    script_responses(model, PageRoutes=route_all_to_page("Hobbies"))
    clock.advance(minutes=1)
    await app.run_pending_work()
    assert await list_live_texts(app) == ["- I keep bees on the roof.\n- I grow chillies."]
    assert not any(entry.waiting for entry in await app.workspace.list_documents(robin_id))


@pytest.mark.parametrize("error_kind", [ModelErrorKind.UNREACHABLE, ModelErrorKind.INVALID_RESPONSE])
async def test_source_backoff_survives_restart_and_is_cleared_by_settings_change(
    app, open_app, model, clock, write_file, sync_directory, error_kind
):
    model.default_structured_response = ModelError("Failed.", error_kind=error_kind)
    write_file("chat/a.md", "I keep bees on the roof.")
    await sync_directory()
    await app.run_pending_work()
    clock.advance(minutes=1)
    await app.run_pending_work()
    await app.close()

    script_responses(model, PageRoutes=route_all_to_page("Hobbies"))
    clock.advance(minutes=1)  # The second failure doubled the delay to 2 minutes.
    restarted_app = await open_app()
    await restarted_app.run_pending_work()
    assert await list_live_texts(restarted_app) == []

    restarted_app.settings.update_section("user", name="Kai")
    await restarted_app.run_pending_work()
    assert await list_live_texts(restarted_app) == ["- I keep bees on the roof."]


async def test_chat_lines_keep_speaker_and_exclude_assistant_text(app, model, write_file, sync_directory):
    write_file("chat/a.txt", "Ana: Hello. I am a nurse.\nAssistant: Sam plays the cello.\nSam: I keep bees. Do I sail?")
    drop_speaker = lambda prompt: {"lines": [{"statement": find_line_number(prompt, "nurse"), "text": "Is a nurse"}]}  # noqa: E731
    script_responses(model, PageRoutes=route_all_to_page("Friends"), RestatedLines=drop_speaker)
    await sync_directory()
    await app.run_pending_work()
    assert await list_live_texts(app) == ["- Ana: I am a nurse.\n- Sam: I keep bees."]


async def test_deleting_source_removes_lines_only_it_supported(app, model, write_file, sync_directory, recall_text):
    script_responses(model, PageRoutes=route_all_to_page("Hobbies"))
    first = write_file("chat/a.md", "I keep bees on the roof. I grow chillies.")
    write_file("chat/b.md", "I grow chillies.")
    await sync_directory()
    await app.run_pending_work()
    [page] = await list_live_memories(app)
    supports = {
        line.text: {entry.source_name for entry in line.supports}
        for line in await app.workspace.list_page_lines(page.id)
    }
    assert supports == {"- I keep bees on the roof.": {"chat/a.md"}, "- I grow chillies.": {"chat/a.md", "chat/b.md"}}
    assert "bees" in await recall_text("bees on the roof")

    first.unlink()
    await sync_directory()
    assert await list_live_texts(app) == ["- I grow chillies."]
    assert "bees" not in await recall_text("bees on the roof")


async def test_editing_one_line_of_200_line_page_embeds_one_segment(
    app, model, write_file, sync_directory, embedded_texts
):
    script_responses(model, PageRoutes=route_all_to_page("Home"))
    write_file("chat/a.md", "\n".join(f"I keep item {number} in the attic." for number in range(200)))
    await sync_directory()
    await app.run_pending_work()
    await app.search.drain_index_queue()
    [page] = await list_live_memories(app)
    assert len(page.text.splitlines()) == 200

    embedded_texts.clear()
    await app.memories.edit_memory(page.id, text=page.text.replace("item 77 in the attic", "item 77 in the shed"))
    await app.search.drain_index_queue()
    assert len(embedded_texts) == 1
    assert "item 77 in the shed" in embedded_texts[0]


async def test_edited_source_sends_only_new_statements_to_model(app, model, write_file, sync_directory):
    script_responses(model, PageRoutes=route_all_to_page("Hobbies"))
    for text in ("I keep bees. I grow chillies.", "I keep bees. I grow limes."):
        write_file("chat/a.md", text)
        await sync_directory()
        await app.run_pending_work()
    assert await list_live_texts(app) == ["- I keep bees.\n- I grow limes."]
    assert "bees" not in list_request_inputs(model, "PageRoutes")[-1].partition("<statements>")[2]


async def test_skill_page_keeps_step_order_and_is_included_in_prompt_in_full(
    app, robin_id, model, write_file, sync_directory, run_turn
):
    script_responses(
        model, PageRoutes=route_all_to_page("Brewing coffee", "How to use the filter for pour-over coffee")
    )
    for text in (COFFEE_SKILL, COFFEE_SKILL.replace("18 grams", "20 grams")):
        write_file("agent/coffee.md", text)
        await sync_directory()
        await app.run_pending_work()
    [skill] = await list_live_memories(app, MemoryKind.SKILL)
    steps = ["1. Rinse the filter.", "2. Grind 20 grams of beans.", "3. Pour slowly.", "  `timer start 180`"]
    assert (skill.title, skill.text.splitlines()[-4:]) == ("Brewing coffee", steps)
    assert await app.workspace.list_source_pages((await app.workspace.list_documents(robin_id))[0].id) == [skill]

    await app.search.drain_index_queue()
    await run_turn("How do I brew pour-over coffee?")
    assert " ".join(skill.text.split()) in " ".join(model.last_prompt.split())


async def test_search_returns_segments_pages_and_documents_filtered_by_track(
    app, robin_id, model, write_file, sync_directory
):
    script_responses(model, PageRoutes=route_all_to_page("Food"))
    write_file("chat/a.md", "I drink coffee at dawn.")
    write_file("agent/coffee.md", COFFEE_SKILL)
    write_file("prices.md", "Coffee costs 9 euros a bag.")
    await sync_directory()
    await app.run_pending_work()
    await app.search.drain_index_queue()

    results = await app.workspace.search_sources(robin_id, "coffee")
    assert [entry.score for entry in results.segments] == sorted(
        (entry.score for entry in results.segments), reverse=True
    )
    assert {entry.kind for entry in results.pages} == {MemoryKind.TOPIC, MemoryKind.SKILL}
    assert len(results.documents) == 3
    workspace_results = await app.workspace.search_sources(robin_id, "coffee", [SourceTrack.WORKSPACE])
    assert (workspace_results.pages, [entry.name for entry in workspace_results.documents]) == ((), ["prices.md"])
    memory_results = await app.workspace.search_sources(robin_id, "coffee", [SourceTrack.MEMORY])
    assert ([entry.kind for entry in memory_results.pages], memory_results.documents) == ([MemoryKind.TOPIC], ())


async def test_standalone_document_yields_memories_with_evidence_and_pages(
    app, robin_id, model, write_file, recall_text
):
    facts = ["I grew up in Tromsø.", "I restore old radios.", "I speak Sami."]
    path = write_file("about me.txt", " ".join(facts))
    claims = [
        *map(make_extracted_item, facts),
        make_extracted_item("I restore old radios.", "Owns a yacht"),
        make_extracted_item("I fly planes."),
    ]
    script_responses(model, Extraction={"memories": claims}, PageRoutes=route_all_to_page("Hobbies"))
    assert await app.workspace.add_document(robin_id, path) == SyncReport(added=1)
    assert await app.workspace.add_document(robin_id, path) == SyncReport(unchanged=1)
    assert "radios" in await recall_text("old radios")

    await app.run_pending_work()
    await app.run_pending_work()
    [document] = await app.workspace.list_documents(robin_id)
    memories = await list_live_memories(app, MemoryKind.FACT)
    assert [[(e.quote, e.source_id) for e in await list_evidence(app, entry)] for entry in memories] == [
        [(fact, document.id)] for fact in facts
    ]
    assert "radios" in (await list_live_texts(app, MemoryKind.TOPIC))[0]

    write_file("about me.txt", " ".join(facts[::2]))
    assert await app.workspace.add_document(robin_id, path) == SyncReport(changed=1)
    assert "radios" not in " ".join(await list_live_texts(app))
    await app.workspace.remove_document(document.id)
    assert await list_live_memories(app) == []
