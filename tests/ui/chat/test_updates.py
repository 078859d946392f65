import pytest

from tests.support.consolidation import list_live_texts
from tests.support.judge import script_judge
from tests.support.polling import wait_until
from tests.ui.chat.helpers import send_and_wait
from tests.ui.driver import click_button, get_ui_text

EARLIER, LATER = "I'm a bus driver for the council.", "Handed in my badge and keys."


@pytest.fixture
def tell_change(chat_pane, app, model, clock):
    async def tell_change(probability):
        script_judge(model, {(EARLIER, LATER): probability})
        await send_and_wait(chat_pane, EARLIER)
        await send_and_wait(chat_pane, LATER)
        clock.advance(minutes=1)
        await app.run_pending_work()

    return tell_change


async def test_update_shows_both_statements_and_can_be_undone(chat_pane, window, app, tell_change):
    window.resize(800, 600)
    await tell_change(0.99)
    await wait_until(lambda: f"Before: {EARLIER}" in get_ui_text(chat_pane))
    assert f"Now: {LATER}" in get_ui_text(chat_pane)
    await click_button(chat_pane, "Undo")
    await wait_until(lambda: "Before:" not in get_ui_text(chat_pane))
    assert await list_live_texts(app) == [EARLIER, LATER]


async def test_unsure_change_can_be_accepted_from_its_memory(chat_pane, window, app, tell_change):
    window.resize(800, 600)
    await tell_change(0.85)
    await click_button(chat_pane, f"Noted: {LATER}")
    await wait_until(lambda: "Keep both" in get_ui_text(window))
    await click_button(window, "Replace the earlier")
    await wait_until(lambda: "Keep both" not in get_ui_text(window))
    assert await list_live_texts(app) == [LATER]
