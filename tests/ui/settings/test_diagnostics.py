from PySide6.QtWidgets import QPushButton

from companion.core.errors import ModelError, ModelErrorKind
from companion.core.ports import StreamEnd
from tests.support.polling import wait_until
from tests.ui.driver import click_button, find_by_name, find_visible, get_toast_text, get_ui_text, wait_for_widget
from tests.ui.settings.helpers import open_page, submit_text
from ui.widgets.bar_chart import BarChart


def find_detail_buttons(pane):
    return [button for button in find_visible(pane, QPushButton) if button.accessibleName().startswith("Details")]


async def test_usage_view_updates_tokens_and_cost_after_reply(context, app, model, run_turn):
    pane = open_page(context, "Diagnostics")
    await wait_until(lambda: "is free" in get_ui_text(pane))
    app.settings.update_section("chat", prompt_price=100, reply_price=500)
    model.replies.append(["Hi", StreamEnd(prompt_tokens=2000, cached_tokens=1500, reply_tokens=100)])
    await run_turn("Hello")
    await wait_until(lambda: "2,100" in get_ui_text(pane) and "0.25" in get_ui_text(pane))
    purpose = (await wait_for_widget(pane, "Tokens by day and purpose")).topLevelItem(0).child(0)
    assert [purpose.text(column) for column in range(6)] == ["Chat", "1", "2,000", "1,500", "100", "0.25"]
    assert not pane.grab().isNull()
    assert pane.findChild(BarChart).bars[-1].tooltip == "10 Jun: 2,100 for you, 0 in the background."


async def test_daily_cap_defers_background_work_and_shows_reason(context, run_turn):
    await run_turn("I'm allergic to peanuts.")
    pane = open_page(context, "Diagnostics")
    submit_text(await wait_for_widget(pane, "Daily cap in tokens"), "0")
    await click_button(pane, "Background work")
    await click_button(pane, "Think back now")
    assert "1 is still waiting" in await wait_until(lambda: get_toast_text(context))
    await wait_until(lambda: "today's cap" in get_ui_text(pane))


async def test_reply_trace_shows_details_and_links_to_chat(context, app, robin_id, run_turn):
    await app.memories.create_memory(robin_id, "Sam's cat is <b>Miso</b>")
    await run_turn("What is my cat called?")
    requested_ids = []
    context.message_requested.connect(requested_ids.append)
    pane = open_page(context, "Diagnostics")
    await click_button(pane, "Replies")
    await click_button((await wait_until(lambda: find_detail_buttons(pane)))[0])
    await wait_until(lambda: "Until the first word" in get_ui_text(pane) and "<b>Miso</b>" in get_ui_text(pane))
    await click_button(pane, "Show in chat")
    assert requested_ids == [(await app.chat.list_traces(robin_id))[0].message_id]


async def test_queued_session_shows_error_and_retry_clears_it(context, app, model, robin_id, run_turn):
    await run_turn("I'm allergic to peanuts.")
    valid_answer, model.default_structured_response = (
        model.default_structured_response,
        ModelError("The server is down.", error_kind=ModelErrorKind.UNREACHABLE),
    )
    await app.consolidation.consolidate_now(robin_id)
    pane = open_page(context, "Diagnostics")
    await click_button(pane, "Background work")
    await wait_until(lambda: "The server is down. Next try in" in get_ui_text(pane))
    model.default_structured_response = valid_answer
    await click_button(pane, "Retry")
    await wait_until(lambda: "Next try in" not in get_ui_text(pane))
    await app.run_pending_work()
    await wait_until(lambda: "Nothing is waiting." in get_ui_text(pane) and not find_by_name(pane, "Retry"))
