"""Importable fixtures for a machine with no chat model downloaded, and a mock Hugging Face server."""

from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest

from companion.core.paths import AppPaths
from companion.core.types.models import MachineSpeed
from companion.providers.local import speed_probe
from companion.providers.local.catalogue import load_catalogue
from companion.providers.local.downloads import get_revision
from companion.providers.local.gguf_conversion import SOURCE_FILES
from tests.support.embedder import load_real_embedder
from tests.support.real_model import fetch_real_gguf
from tests.support.servers import ScriptedServer, make_hub_file_route

LARGE_MODEL, MEDIUM_MODEL, REFERENCE_MODEL, COMPACT_MODEL, TINY_MODEL, SMALL_MODEL = load_catalogue()


@pytest.fixture
def hub(monkeypatch):
    """A mock hub that returns 404 until `serve_model` is called. The machine is fast and has 16 GB of memory."""
    load_real_embedder()
    fetch_real_gguf()
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=16 * 2**30))
    set_machine_speed(monkeypatch, 1000)
    with ScriptedServer() as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        yield server


@pytest.fixture
def app_paths(hub, tmp_path):
    """Paths with no chat model downloaded. The embedder is symlinked from the shared cache."""
    paths = replace(AppPaths.from_directory(tmp_path / "home"), models=tmp_path / "models")
    paths.create_directories()
    paths.models.mkdir()
    for embedder in AppPaths.from_environment().models.glob("Xenova--*/"):
        (paths.models / embedder.name).symlink_to(embedder)
    return paths


@pytest.fixture
def app(runner, open_app):
    """An app that uses the real model back ends."""
    return runner.run(open_app(make_model=None))


def set_machine_speed(monkeypatch, prompt_rate):
    async def measure_speed():
        return MachineSpeed(prompt_rate=prompt_rate, reply_rate=prompt_rate / 4)

    monkeypatch.setattr(speed_probe, "measure_speed", measure_speed)


def get_model_route(model):
    return f"/{model.repo}/resolve/{get_revision(model.repo)}/{model.file}"


def serve_model(hub, model, content=b"weights"):
    hub.routes[get_model_route(model)] = make_hub_file_route(content)


def serve_small_model(hub):
    """Serve the small model's original files, so that the real conversion runs."""
    for name in SOURCE_FILES:
        hub.routes[f"/{SMALL_MODEL.repo}/resolve/main/{name}"] = make_hub_file_route(
            (fetch_real_gguf().parent / name).read_bytes()
        )
