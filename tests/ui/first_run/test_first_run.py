# ruff: noqa: F401, F811  The fixtures are imported.
import json
import threading

import pytest
from PySide6.QtWidgets import QApplication, QScrollArea

from tests.support.hub import (
    LARGE_MODEL,
    MEDIUM_MODEL,
    SMALL_MODEL,
    app,
    app_paths,
    get_model_route,
    hub,
    serve_model,
    serve_small_model,
    set_machine_speed,
)
from tests.support.polling import wait_until
from tests.support.servers import MockResponse
from tests.ui.driver import (
    click_button,
    find_by_name,
    find_visible,
    get_toast_text,
    get_ui_text,
    press_keys,
    show_widget,
    type_text,
    wait_for_dialog,
    wait_for_widget,
)
from tests.ui.settings.helpers import choose_file
from ui.first_run.pane import FirstRunPane


@pytest.fixture
def first_run(bare_context):
    bare_context.window.resize(800, 570)
    pane = show_widget(bare_context, FirstRunPane(bare_context))
    pane.persona_names = []
    pane.finished.connect(lambda: pane.persona_names.append(bare_context.persona.name))
    return pane


async def go_to_model_step(pane):
    await click_button(pane, "Continue")
    await click_button(pane, "Continue")


async def test_first_run_reaches_reply_after_refused_downloads(first_run, app, hub):
    serve_small_model(hub)
    starter_name = app.personas.list_starters()[1].name
    name = await wait_for_widget(first_run, "What should they call you?")
    type_text(name, "<b>Zoë</b>")
    press_keys(name, "Return")
    assert "Who would you like to meet, <b>Zoë</b>?" in get_ui_text(first_run)
    await click_button(first_run, starter_name)
    await click_button(first_run, "Continue")
    assert "recalls things by their meaning" in get_ui_text(first_run)

    await click_button(first_run, "Download it (5.2 GB)")
    await wait_until(lambda: f"You can take {SMALL_MODEL.name} instead" in get_ui_text(first_run))
    assert "doesn't have it (error 404)" in get_ui_text(first_run)
    assert not any(area.verticalScrollBar().isVisible() for area in find_visible(first_run, QScrollArea))
    await click_button(first_run, "Download it (271 MB)")
    assert await wait_until(lambda: first_run.persona_names, 120) == [starter_name]

    app.settings.update_section("chat", reply_tokens=16)
    conversation = app.chat.open((await app.personas.get_current_persona()).id)
    await conversation.send_message("Hello!")
    await conversation.wait_until_idle()
    assert (await conversation.list_messages())[-1].text
    assert (await app.chat.list_traces(conversation.persona_id))[0].reply_tokens


async def test_first_run_recommends_by_measured_speed(bare_context, monkeypatch):
    set_machine_speed(monkeypatch, 90)
    bare_context.window.resize(800, 570)
    pane = show_widget(bare_context, FirstRunPane(bare_context))
    await go_to_model_step(pane)
    await wait_until(lambda: "replies start after about 7 seconds, at 5 words a second" in get_ui_text(pane))
    assert (await wait_for_widget(pane, "SmolLM3 3B")).isChecked()
    assert not find_by_name(pane, LARGE_MODEL.name)
    await click_button(pane, "Other models")
    await click_button(pane, LARGE_MODEL.name)
    await wait_for_widget(pane, "Download it (5.2 GB)")


async def test_first_run_completes_by_keyboard(first_run, app, hub):
    serve_model(hub, MEDIUM_MODEL)
    await app.models.download_model(MEDIUM_MODEL)
    await wait_until(QApplication.focusWidget)
    for keys in ("Return", "Down", "Return"):
        press_keys(QApplication.focusWidget(), keys)
    (await wait_for_widget(first_run, "Set up later")).setFocus()
    press_keys(QApplication.focusWidget(), "Space")
    assert await wait_until(lambda: first_run.persona_names) == [app.personas.list_starters()[1].name]
    assert not app.models.is_configured


async def test_cancelled_download_stores_nothing_and_can_resume(first_run, app, hub):
    resume_event = threading.Event()
    hub.routes[get_model_route(LARGE_MODEL)] = MockResponse(
        [b"x" * 2_000_000, resume_event], headers={"Content-Length": 4_000_000, "ETag": '"v1"'}
    )
    await go_to_model_step(first_run)
    await click_button(first_run, "Download it (5.2 GB)")
    await wait_until(lambda: "of 4 MB" in get_ui_text(first_run) and hub.requests[-1].method == "GET")
    assert not find_by_name(first_run, "Back")[0].isEnabled()
    await click_button(first_run, "Cancel")
    await wait_for_widget(first_run, "Back")
    resume_event.set()
    assert (await app.personas.list_personas(), app.models.is_configured) == ([], False)

    serve_model(hub, LARGE_MODEL, b"x" * 4_000_000)
    await click_button(first_run, "Download it (5.2 GB)")
    await wait_until(lambda: first_run.persona_names)
    assert app.settings.current.chat.model == LARGE_MODEL.id


async def test_embedder_download_failure_does_not_block_setup(first_run, bare_context, app, hub):
    next(app.paths.models.iterdir()).unlink()
    serve_model(hub, LARGE_MODEL)
    await go_to_model_step(first_run)
    await click_button(first_run, "Download it (5.2 GB)")
    await wait_until(lambda: first_run.persona_names)
    assert "recalled by their words" in get_toast_text(bare_context)


async def test_first_run_imports_card_and_opens_chat_import(first_run, app, tmp_path):
    card = tmp_path / "card.json"
    card.write_text("not a card")
    await click_button(first_run, "Continue")
    initial_text = get_ui_text(first_run)
    await choose_file(first_run, "Bring a character card…", card)
    await wait_until(lambda: get_ui_text(first_run) != initial_text)
    assert not find_by_name(first_run, "Mira")

    card.write_text(json.dumps({"spec": "chara_card_v2", "data": {"name": "Mira", "description": "A pilot."}}))
    await choose_file(first_run, "Bring a character card…", card)
    assert (await wait_for_widget(first_run, "Mira")).isChecked()
    (await wait_for_widget(first_run, "Let them write first, such as to ask how an interview went")).click()
    (await wait_for_widget(first_run, "I have chats from another app to bring along")).click()
    await click_button(first_run, "Continue")
    await click_button(first_run, "Set up later")
    assert await wait_until(lambda: first_run.persona_names) == ["Mira"]
    assert (await wait_for_dialog(first_run)).windowTitle() == "Import"
