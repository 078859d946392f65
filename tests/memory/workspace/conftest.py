import os

import pytest


@pytest.fixture
def notes_directory(tmp_path):
    (tmp_path / "notes").mkdir()
    return tmp_path / "notes"


@pytest.fixture
def write_file(notes_directory):
    """Return a function that writes a file with an mtime old enough for the scanner to use its stamp."""

    def write_backdated_file(name, text):
        path = notes_directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
        os.utime(path, (1_780_000_000, 1_780_000_000))
        return path

    return write_backdated_file


@pytest.fixture
def sync_directory(app, robin_id, notes_directory):
    return lambda: app.workspace.add_directory(robin_id, notes_directory, watch=False)


@pytest.fixture
def recall_text(app, robin_id):
    async def join_recall_hits(text, persona_id=robin_id):
        await app.search.drain_index_queue()
        return " ".join(hit.text for hit in await app.search.recall_hits(persona_id, text, 10))

    return join_recall_hits
