# ruff: noqa: F401, F811  The fixtures are imported.
import pytest
from PySide6.QtWidgets import QComboBox

from tests.support.hub import LARGE_MODEL, MEDIUM_MODEL, app, app_paths, hub, serve_model
from tests.support.keyring import use_in_memory_keyring
from tests.support.polling import wait_until
from tests.support.servers import MockResponse, ScriptedServer, make_chat_response
from tests.ui.driver import (
    click_button,
    find_by_name,
    get_ui_text,
    press_tab,
    type_text,
    wait_for_dialog,
    wait_for_widget,
)
from tests.ui.settings.helpers import choose_file, open_page


@pytest.fixture
def server():
    with ScriptedServer() as server:
        server.routes["/v1/models"] = MockResponse({"data": [{"id": "b", "max_model_len": 9000}, {"id": "a"}]})
        server.routes["/v1/chat/completions"] = make_chat_response("Hello")
        yield server


async def fill_server_form(pane, server, model="b"):
    await click_button(pane, "OpenAI or compatible")
    type_text(await wait_for_widget(pane, "Address"), server.url)
    type_text(await wait_for_widget(pane, "Model", QComboBox), model)


async def test_server_is_listed_tested_and_saved_without_writing_key_to_disk(context, app, server, run_turn):
    pane = open_page(context, "Models")
    with use_in_memory_keyring() as stored_keys:
        await fill_server_form(pane, server, model="")
        type_text(await wait_for_widget(pane, "Key"), "sk-private")
        assert server.requests == []
        await click_button(pane, "List models")
        await wait_until(lambda: "has 2 models" in get_ui_text(pane))
        (await wait_for_widget(pane, "Model", QComboBox)).setCurrentIndex(1)
        await click_button(pane, "Test connection")
        await wait_until(lambda: "reads up to 9,000 tokens" in get_ui_text(pane))
        assert not app.models.is_configured

        await click_button(pane, "Use this model")
        await wait_until(lambda: find_by_name(pane, "In use"))
        await run_turn("Hi")
        assert (server.post_bodies[-1]["model"], server.requests[-1].headers["authorization"]) == (
            "b",
            "Bearer sk-private",
        )
        assert not any(b"sk-private" in path.read_bytes() for path in app.paths.data.rglob("*") if path.is_file())
        await click_button(pane, "Forget key")
        await wait_until(lambda: not stored_keys)


async def test_missing_keyring_error_names_environment_variable(context, server):
    pane = open_page(context, "Models")
    await fill_server_form(pane, server)
    type_text(await wait_for_widget(pane, "Key"), "sk-private")
    await click_button(pane, "Use this model")
    await wait_until(lambda: f"COMPANION_KEY_127_0_0_1_{server.server_port}" in get_ui_text(pane))


async def test_model_that_fails_connection_test_is_not_saved(context, app, server):
    server.routes["/v1/chat/completions"] = MockResponse({"error": "no"}, 401)
    pane = open_page(context, "Models")
    await fill_server_form(pane, server)
    await click_button(pane, "Use this model")
    await wait_until(lambda: "needs a key" in get_ui_text(pane))
    assert not app.models.is_configured


async def test_corrupt_gguf_file_is_not_saved(context, app, tmp_path):
    (tmp_path / "mine.gguf").write_text("nothing")
    pane = open_page(context, "Models")
    await choose_file(pane, "Use a GGUF file of your own…", tmp_path / "mine.gguf")
    await click_button(pane, "Use this model")
    await wait_until(lambda: "may be damaged" in get_ui_text(pane))
    assert not app.models.is_configured


async def test_download_can_be_removed_unless_in_use(context, app, hub):
    for model in (LARGE_MODEL, MEDIUM_MODEL):
        serve_model(hub, model)
        await app.models.download_model(model)
    app.settings.update_section("chat", model=MEDIUM_MODEL.id)
    pane = open_page(context, "Models")
    assert not find_by_name(pane, f"Remove {MEDIUM_MODEL.name}")
    await click_button(pane, f"Remove {LARGE_MODEL.name}")
    await click_button(await wait_for_dialog(pane), "Remove")
    await wait_until(lambda: "5.2 GB" in get_ui_text(pane) and not app.models.is_downloaded(LARGE_MODEL))


async def test_background_model_can_be_enabled_and_disabled(context, app, server):
    pane = open_page(context, "Models")
    checkbox = await wait_for_widget(pane, "Use a second model for background work")
    checkbox.click()
    await fill_server_form(pane, server)
    await click_button(pane, "Use this model")
    await wait_until(lambda: app.settings.current.background.model == "b")
    assert not app.models.is_configured
    checkbox.click()
    assert app.settings.current.background.model == ""


async def test_environment_overrides_disable_fields(context, app, server, monkeypatch):
    monkeypatch.setenv("COMPANION_CHAT__PROVIDER", "openai")
    monkeypatch.setenv("COMPANION_CHAT__URL", server.url)
    app.settings.update_section("chat")
    pane = open_page(context, "Models")
    assert "Set by the environment: COMPANION_CHAT__PROVIDER, COMPANION_CHAT__URL" in get_ui_text(pane)
    [address] = find_by_name(pane, "Address")
    assert (address.text(), address.isEnabled(), find_by_name(pane, "Ollama")[0].isEnabled()) == (
        server.url,
        False,
        False,
    )


async def test_tab_order_visits_server_fields_before_buttons(context):
    pane = open_page(context, "Models")
    await click_button(pane, "OpenAI or compatible")
    (await wait_for_widget(pane, "Address")).setFocus()
    assert [press_tab(pane) for _ in range(4)] == ["Key", "Model", "List models", "Test connection"]
