# ruff: noqa: F401, F811  The fixtures are imported.
from types import SimpleNamespace

import psutil
import pytest

from companion.core.errors import ModelError, ModelErrorKind
from companion.providers.local import downloads
from tests.providers.local.test_builtin import list_listening_children
from tests.support.hub import (
    COMPACT_MODEL,
    LARGE_MODEL,
    MEDIUM_MODEL,
    REFERENCE_MODEL,
    SMALL_MODEL,
    TINY_MODEL,
    app,
    app_paths,
    get_model_route,
    hub,
    serve_model,
    serve_small_model,
    set_machine_speed,
)
from tests.support.servers import MockResponse


@pytest.mark.parametrize(
    ("gigabytes", "model"),
    [
        (2, SMALL_MODEL),
        (4, TINY_MODEL),
        (7.6, MEDIUM_MODEL),
        (12, MEDIUM_MODEL),
        (15.3, LARGE_MODEL),
        (64, LARGE_MODEL),
    ],
)
def test_suggested_model_fits_system_memory(app, monkeypatch, gigabytes, model):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=gigabytes * 2**30))
    assert app.models.suggest_model() == model


async def test_refused_download_falls_back_to_next_model_and_converts_it(app, hub):
    serve_small_model(hub)
    notices = []
    assert not app.models.is_configured
    await app.models.ensure_model(None, notices.append)
    assert notices[0].endswith(f"doesn't have it (error 404). Trying {SMALL_MODEL.name} instead.")
    assert "Only for trying" in notices[1]
    assert "replies start after about 1 second" in notices[1]
    assert app.settings.current.chat.model == SMALL_MODEL.id
    assert (await app.models.test_connection(app.settings.current.chat)).context == SMALL_MODEL.context

    hub.requests.clear()
    await app.models.ensure_model(None, notices.append)
    assert (hub.requests, len(notices)) == ([], 2)


async def test_model_is_unloaded_before_file_removal(app, hub):
    serve_small_model(hub)
    await app.models.ensure_model(None, print)
    await app.models.preload_model()
    assert list_listening_children(psutil.Process())
    await app.models.remove_model(SMALL_MODEL)
    assert (list_listening_children(psutil.Process()), app.models.is_downloaded(SMALL_MODEL)) == ([], False)


async def test_network_outage_does_not_trigger_model_fallback(app, hub):
    hub.routes[get_model_route(LARGE_MODEL)] = MockResponse([b"half"], headers={"Content-Length": 8})
    serve_model(hub, MEDIUM_MODEL)
    with pytest.raises(ModelError) as exc_info:
        await app.models.ensure_model(None, print)
    assert exc_info.value.error_kind is ModelErrorKind.UNREACHABLE
    assert not app.models.is_configured


async def test_explicitly_configured_model_has_no_fallback(app, hub):
    serve_model(hub, MEDIUM_MODEL)
    app.settings.update_section("chat", model=LARGE_MODEL.id)
    with pytest.raises(ModelError, match="refused"):
        await app.models.ensure_model(None, print)
    assert not app.models.is_downloaded(MEDIUM_MODEL)


async def test_first_run_selects_already_downloaded_model(app, hub):
    serve_model(hub, MEDIUM_MODEL)
    await app.models.download_model(MEDIUM_MODEL)
    hub.requests.clear()
    await app.models.ensure_model(None, print)
    assert (app.settings.current.chat.model, hub.requests) == (MEDIUM_MODEL.id, [])


@pytest.mark.parametrize(
    ("prompt_rate", "model"),
    [(500, LARGE_MODEL), (120, MEDIUM_MODEL), (80, REFERENCE_MODEL), (45, COMPACT_MODEL), (1, TINY_MODEL)],
)
async def test_recommended_model_is_best_that_is_fast_enough(app, monkeypatch, prompt_rate, model):
    set_machine_speed(monkeypatch, prompt_rate)
    await app.models.measure_machine()
    assert app.models.suggest_model() == model


async def test_fallback_after_temporary_failure_is_not_saved(app, hub, monkeypatch):
    monkeypatch.setattr(downloads, "RETRY_DELAYS_SECONDS", (0,))
    hub.routes[get_model_route(LARGE_MODEL)] = MockResponse(status=503)
    serve_model(hub, MEDIUM_MODEL)
    notices = []
    await app.models.ensure_model(None, notices.append)
    assert "busy or down (error 503)" in notices[0]
    assert notices[1].startswith(f"Using {MEDIUM_MODEL.name} for now")
    assert (app.models.is_configured, app.settings.current.chat.model) == (True, "")
