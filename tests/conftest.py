"""Shared fixtures. Async tests run on the `runner` fixture's event loop, which fixtures use through `runner.run`."""

import asyncio
import inspect
import itertools
import logging
import os

import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from companion.core.events import EventBus
from companion.core.paths import AppPaths
from companion.core.settings.file import SettingsFile
from companion.core.types.personas import PersonaProfile
from companion.providers.local.builtin import LlamaClient
from companion.store.database import Database
from companion.store.tables.personas import PersonaRow
from tests.support.clock import ManualClock
from tests.support.scripted_model import ScriptedModel
from tests.support.services import get_services

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
for name in [name for name in os.environ if name.startswith("COMPANION_") or name.endswith("_API_KEY")]:
    del os.environ[name]

hypothesis_settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")


@pytest.fixture
def runner(request):
    """An asyncio runner: on the Qt event loop if the test uses Qt, otherwise on the default loop."""
    if "qapp" in request.fixturenames:
        from tests.support.qt_loop import create_qt_runner

        runner_context = create_qt_runner(request.getfixturevalue("qapp"))
    else:
        runner_context = asyncio.Runner()
    with runner_context as runner:
        yield runner


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "open_app" in item.fixturenames:
            item.add_marker(pytest.mark.integration)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.obj).parameters}
    pyfuncitem._request.getfixturevalue("runner").run(pyfuncitem.obj(**arguments))
    return True


@pytest.fixture(autouse=True)
def logged_error_guard(request, caplog):
    """Fail a test that logs an error unless it requests `caplog`, since the app logs unexpected exceptions."""
    yield
    if "caplog" not in inspect.signature(request.function).parameters:
        assert [r.getMessage() for r in caplog.get_records("call") if r.levelno >= logging.ERROR] == []


@pytest.fixture(autouse=True)
def seeded_sampling(monkeypatch):
    """Seed the built-in model with a counter, so that replies are reproducible but differ per request."""
    seeds, extras = itertools.count(), LlamaClient._build_extra_body
    monkeypatch.setattr(LlamaClient, "_build_extra_body", lambda *args: extras(*args) | {"seed": next(seeds)})


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def events():
    return EventBus()


@pytest.fixture
def app_paths(tmp_path):
    paths = AppPaths.from_directory(tmp_path / "home")
    paths.create_directories()
    return paths


@pytest.fixture
def settings(app_paths, events):
    return SettingsFile(app_paths.settings, events)


@pytest.fixture
def db(runner, app_paths, clock, events):
    """A database with no hooks registered."""
    database = runner.run(Database.open(app_paths.database, clock, events))
    yield database
    runner.run(database.close())


@pytest.fixture
def persona_id(runner, db):
    return runner.run(db.write(lambda tx: tx.insert(PersonaRow(name="Robin", created_at=tx.now)).id))


@pytest.fixture
def model():
    return ScriptedModel()


@pytest.fixture
def open_app(runner, app_paths, clock, model):
    """A factory that opens the full runtime with the real embedder. To restart, close the app and call it again."""
    from companion.runtime.app import Companion
    from tests.support.embedder import load_real_embedder

    load_real_embedder()
    open_apps = []

    async def open_app(paths=app_paths, make_model=lambda _: model):
        open_apps.append(await Companion.open(paths, clock, make_model))
        return open_apps[-1]

    yield open_app
    for app in open_apps:
        runner.run(app.close())


@pytest.fixture
def app(runner, open_app):
    """An app with no persona, whose background jobs run only when the test triggers them."""
    return runner.run(open_app())


@pytest.fixture
def services(app):
    """The components behind `app`, for tests of a layer below the facade."""
    return get_services(app)


@pytest.fixture
def app_db(services):
    """The database of `app`, with all hooks registered."""
    return services.db


@pytest.fixture
def robin_id(runner, app):
    """The id of the current persona, Robin, whose history is empty. The user's name is Sam."""
    app.settings.update_section("user", name="Sam")
    persona = runner.run(app.personas.create_persona(PersonaProfile(name="Robin", identity="A kind friend.")))
    runner.run(app.personas.switch_persona(persona.id))
    return persona.id


@pytest.fixture
def run_turn(app, robin_id):
    """`await run_turn(text)` runs a complete turn and returns the user's message."""

    async def run_turn(text, persona_id=robin_id):
        conversation = app.chat.open(persona_id)
        message = await conversation.send_message(text)
        await conversation.wait_until_idle()
        await conversation.wait_for_reviews()
        return message

    return run_turn
