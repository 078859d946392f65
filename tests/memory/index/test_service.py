import multiprocessing
import shutil
from dataclasses import replace

import pytest

from companion.core.errors import ModelError
from companion.core.settings.sections import EmbedderKind
from companion.memory.index import chroma, queue
from companion.memory.index.vectors import unpack_vectors
from companion.store import message_tree
from companion.store.sql import execute_sql
from tests.support.history import append_messages, query_rows, recall_texts
from tests.support.services import get_db, get_services

TARGET = "My greyhound sleeps all day"
PARAPHRASE = "lazy dog"
FILLER = [f"Invoice {number} was filed" for number in range(40)]


@pytest.fixture(autouse=True)
def small_thresholds(monkeypatch):
    """Lower the thresholds so that a few messages exercise Chroma and the shortlist."""
    monkeypatch.setattr("companion.memory.index.service.LINEAR_SCAN_LIMIT", 5)
    monkeypatch.setattr("companion.memory.recall.candidates.RERANK_LIMIT", 20)


async def populate_index(app, persona_id):
    (target, *_) = await append_messages(app, persona_id, TARGET, *FILLER)
    await app.search.drain_index_queue()
    return target


async def count_chroma_vectors(app, persona_id):
    """Close `app` and return the size of the persona's message collection in Chroma."""
    directory = app.paths.index / (await get_db(app).read(queue.get_index_state)).directory
    await app.close()
    client = chroma.ChromaClient(directory)
    try:
        return client.count_vectors(persona_id * 3)
    finally:
        client.close()


async def test_recall_finds_paraphrase_at_every_index_stage(app, robin_id):
    await append_messages(app, robin_id, *FILLER, TARGET)
    assert (await recall_texts(app, robin_id, PARAPHRASE))[0] == TARGET
    await app.search.drain_index_queue()
    assert await query_rows(app, "SELECT DISTINCT stage FROM segment") == [(2,)]
    assert (await recall_texts(app, robin_id, PARAPHRASE))[0] == TARGET

    await append_messages(app, robin_id, "I bake sourdough")
    await app.run_pending_work()
    assert await query_rows(app, "SELECT count(*) FROM segment WHERE stage = 1") != [(0,)]
    assert (await recall_texts(app, robin_id, "homemade bread"))[0] == "I bake sourdough"
    assert not any(b"greyhound" in path.read_bytes() for path in app.paths.index.rglob("*") if path.is_file())


async def test_recall_finds_outlier_among_similar_messages(app, robin_id):
    await append_messages(
        app, robin_id, TARGET, *(f"Invoice {number} was paid in week {number % 52}." for number in range(600))
    )
    await app.search.drain_index_queue()
    for query in ("What happened to my dog?", "Do I have a pet?", "Is my puppy lazy?"):
        assert (await recall_texts(app, robin_id, query))[0] == TARGET


async def test_deleted_message_is_not_recalled_and_is_removed_from_chroma(app, app_db, robin_id):
    target = await populate_index(app, robin_id)
    await app_db.write(message_tree.delete_messages, [target])
    assert TARGET not in await recall_texts(app, robin_id, PARAPHRASE)
    await app_db.write(lambda tx: execute_sql(tx, "UPDATE segment SET stage = 1"))
    await app.search.drain_index_queue()
    assert await count_chroma_vectors(app, robin_id) == len(FILLER)


def zero_file(path):
    path.write_bytes(bytes(path.stat().st_size))


def truncate_file(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(
    ("corrupt_file", "pattern"),
    [(shutil.rmtree, "*"), (zero_file, "*/*.sqlite3"), (truncate_file, "*/*.sqlite3"), (zero_file, "*/*/data*.bin")],
)
async def test_corrupt_index_falls_back_to_scan_and_is_rebuilt(
    app, open_app, robin_id, monkeypatch, corrupt_file, pattern
):
    monkeypatch.setattr(chroma, "SYNC_THRESHOLD", 10)
    await populate_index(app, robin_id)
    before = await get_db(app).read(queue.get_index_state)
    await app.close()
    for path in list(app.paths.index.glob(pattern)):
        corrupt_file(path)

    app = await open_app()
    assert (await recall_texts(app, robin_id, PARAPHRASE))[0] == TARGET
    await app.run_pending_work()
    after = await get_db(app).read(queue.get_index_state)
    assert [path.name for path in app.paths.index.iterdir()] == [after.directory] != [before.directory]
    assert await query_rows(app, "SELECT DISTINCT stage FROM segment") == [(2,)]
    assert (await recall_texts(app, robin_id, PARAPHRASE))[0] == TARGET


async def test_intact_index_is_reused_and_recall_survives_chroma_crash(app, open_app, robin_id):
    await populate_index(app, robin_id)
    before = await get_db(app).read(queue.get_index_state)
    await app.close()
    existing_children = multiprocessing.active_children()
    app = await open_app()
    await app.run_pending_work()
    assert await get_db(app).read(queue.get_index_state) == before

    (child,) = [process for process in multiprocessing.active_children() if process not in existing_children]
    child.kill()
    assert (await recall_texts(app, robin_id, PARAPHRASE))[0] == TARGET


async def test_rebuild_deletes_old_files_and_resumes_after_restart(app, open_app, robin_id):
    await populate_index(app, robin_id)
    await get_services(app).index.rebuild_vector_index()
    assert list(app.paths.index.iterdir()) == []
    await app.close()
    app = await open_app()
    await app.run_pending_work()
    assert await count_chroma_vectors(app, robin_id) == len(FILLER) + 1


async def test_erase_removes_vector_from_index_files(app, robin_id):
    await populate_index(app, robin_id)
    ((embedding,),) = await query_rows(app, "SELECT meaning FROM vector ORDER BY id LIMIT 1")

    def is_on_disk():
        return any(unpack_vectors([embedding]).tobytes() in path.read_bytes() for path in app.paths.index.rglob("*.*"))

    assert is_on_disk()
    await app.memories.erase_content(phrase="greyhound")
    await app.search.drain_index_queue()
    assert not is_on_disk()


async def test_keyword_search_works_without_embedder_files(open_app, app_paths, tmp_path):
    app = await open_app(replace(app_paths, models=tmp_path / "no models"))
    persona = await app.personas.resolve_persona(None)
    await append_messages(app, persona.id, TARGET, *FILLER)
    assert (await recall_texts(app, persona.id, "Do I have greyhounds?"))[0] == TARGET
    with pytest.raises(ModelError, match="not been downloaded"):
        await app.search.drain_index_queue()


async def test_embedder_change_reembeds_without_interrupting_recall(app, robin_id):
    await append_messages(app, robin_id, TARGET, "我对花生过敏", "Ich arbeite als Lehrerin")
    await app.run_pending_work()
    assert await recall_texts(app, robin_id, "我的狗") == []

    app.settings.update_section("recall", embedder=EmbedderKind.MULTILINGUAL)
    await app.search.ensure_embedder()
    assert await recall_texts(app, robin_id, "greyhound") == [TARGET]
    await app.run_pending_work()
    assert (await recall_texts(app, robin_id, "我的狗整天睡觉"))[0] == TARGET
    assert (await recall_texts(app, robin_id, "peanut allergy"))[0] == "我对花生过敏"
    assert (await recall_texts(app, robin_id, "What is my job?"))[0] == "Ich arbeite als Lehrerin"
    assert await recall_texts(app, robin_id, "Muchísimas gracias") == []
