import pytest
from PySide6.QtWidgets import QPlainTextEdit

from tests.support.polling import wait_until
from tests.ui.chat.helpers import get_visible_rows, send_and_wait
from tests.ui.driver import click_button, get_ui_text, press_keys, type_text, wait_for_dialog, wait_for_widget


@pytest.fixture
def why_panel(runner, chat_pane, app, robin_id):
    async def open_panel():
        memory = await app.memories.create_memory(robin_id, "Sam keeps bees")
        await app.memories.set_pinned([memory.id], True)
        await send_and_wait(chat_pane, "Any news of my bees?")
        await click_button(chat_pane, "1 memory used")
        await wait_until(lambda: "Sam keeps bees" in get_ui_text(chat_pane.why))
        return chat_pane.why

    return runner.run(open_panel())


async def test_panel_shows_source_token_usage_and_exact_prompt(why_panel, model):
    assert "You wrote it on 10 Jun 2026" in get_ui_text(why_panel)
    assert "of 8,192 tokens" in get_ui_text(why_panel)
    await click_button(why_panel, "Show the full prompt")
    prompt_text = (await wait_for_dialog(why_panel)).findChild(QPlainTextEdit).toPlainText()
    assert all(message.text in prompt_text for message in model.requests[-1].messages)


async def test_panel_edits_unpins_and_trashes_memory(why_panel, window, app, robin_id):
    await click_button(why_panel, "Correct")
    field = (await wait_for_dialog(why_panel)).findChild(QPlainTextEdit)
    type_text(field, " and hens")
    await click_button(await wait_for_dialog(why_panel), "Save")
    await wait_until(lambda: "Sam keeps bees and hens" in get_ui_text(why_panel))
    await click_button(why_panel, "Unpin")
    await wait_for_widget(why_panel, "Pin")
    await click_button(why_panel, "Forget")
    await wait_until(lambda: "bees" not in get_ui_text(why_panel))
    assert await app.memories.list_live_memories(robin_id) == []
    await click_button(window, "Undo")
    await wait_until(lambda: "Sam keeps bees and hens" in get_ui_text(why_panel))


async def test_recalled_message_links_to_transcript(chat_pane, add_messages, model, app, clock):
    model.context_size = 2048
    await add_messages(
        ["The spare key is under the blue flowerpot.", *[f"Chatter, number {index}." for index in range(301)]]
    )
    clock.advance(days=3)
    await app.search.drain_index_queue()
    await wait_until(lambda: chat_pane.transcript.rows)
    type_text(chat_pane.composer.field, "Where is the spare key?")
    await click_button(chat_pane, "Send")
    await wait_until(lambda: "why" in chat_pane.transcript.rows[-1].action_map)
    press_keys(chat_pane.composer.field, "Ctrl+Shift+Y")
    await click_button(chat_pane.why, "You said it on 10 Jun 2026")
    await wait_until(lambda: any("flowerpot" in row.message.text for row in get_visible_rows(chat_pane)))
