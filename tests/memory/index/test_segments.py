from companion.core.types.memories import MemoryKind
from companion.core.types.messages import DeliveryStatus
from companion.store.tables.memories import MemoryRow
from companion.store.tables.messages import MessageRow
from companion.store.tables.sources import SourceRow
from tests.support.history import append_messages, query_rows, recall_texts, update_row


async def test_page_edit_preserves_vectors_of_unchanged_lines(app, robin_id):
    page = await app.memories.create_memory(
        robin_id, "- Miso is a cat\n- Biscuit is a dog", kind=MemoryKind.TOPIC, title="Pets"
    )
    await app.run_pending_work()
    await update_row(app, MemoryRow, page.id, text="- Pip is a parrot\n- Miso is a cat")
    assert await query_rows(app, "SELECT text, track, id IN (SELECT id FROM vector) FROM segment") == [
        ("Miso is a cat", "memory", True),
        ("Pip is a parrot", "memory", False),
    ]


async def test_only_active_complete_unredacted_text_is_indexed(app, robin_id):
    text = "I keep bees. I collect stamps."
    (message,) = await append_messages(app, robin_id, text)
    for values, expected in [
        ({"delivery": DeliveryStatus.STREAMING}, []),
        ({"delivery": DeliveryStatus.COMPLETE}, [text]),
        ({"active": False}, []),
        ({"active": True, "hidden": [[0, 12, 0]]}, ["I collect stamps."]),
    ]:
        await update_row(app, MessageRow, message, **values)
        assert await recall_texts(app, robin_id, "bees and stamps") == expected
        await app.run_pending_work()


async def test_undo_of_trash_reindexes_memory(app, robin_id):
    memory = await app.memories.create_memory(robin_id, "The spare key is under the gnome")
    await app.memories.trash_memories([memory.id])
    assert await recall_texts(app, robin_id, "Where is the spare key?") == []
    await app.undo()
    assert await recall_texts(app, robin_id, "Where is the spare key?") == [memory.text]


async def test_segment_search_filters_by_track(app, app_db, services, robin_id):
    def add_sources(tx):
        for track in ("workspace", "chat"):
            tx.add(
                SourceRow(persona_id=robin_id, name=track, track=track, text=f"Kiln log for {track}", changed_at=tx.now)
            )

    await app_db.write(add_sources)
    await app.memories.create_memory(robin_id, "Fire the kiln slowly.", kind=MemoryKind.SKILL, title="Firing")
    await app.memories.create_memory(robin_id, "I own a kiln")
    search = services.recall.search_segments
    assert {hit.track for hit in await search(robin_id, "kiln", None, 10)} == {"workspace", "chat", "skill"}
    assert [hit.text for hit in await search(robin_id, "kiln", ["workspace"], 10)] == ["Kiln log for workspace"]
