from tests.support.polling import wait_until
from tests.ui.chat.helpers import click_context_menu, send_and_wait
from tests.ui.driver import click_button, get_ui_text


async def test_result_card_offers_choice_undo_and_redo(chat_pane, app, robin_id):
    await app.memories.create_memory(robin_id, "My sister <b>Ana</b> lives in Leeds")
    await send_and_wait(chat_pane, "Forget about Leeds")
    for button, expected_text, expected_count in [
        ("Forget it", "Forgotten and moved to the trash: “My sister <b>Ana</b>", 0),
        ("Undo", "Undone. Remembered again", 1),
    ]:
        await click_button(chat_pane, button)
        await wait_until(lambda text=expected_text: text in get_ui_text(chat_pane))
        assert len(await app.memories.list_live_memories(robin_id)) == expected_count
    await click_context_menu(chat_pane.transcript.rows[0], "Redo: “My sister <b>Ana</b> lives in Leeds”")
    await wait_until(lambda: "Forgotten and moved" in get_ui_text(chat_pane))


async def test_reminder_card_replaces_noted_chip(chat_pane):
    await send_and_wait(chat_pane, "Remind me about the dentist tomorrow at 3")
    await wait_until(lambda: "Reminder set for Thursday 11 June 2026 at 15:00" in get_ui_text(chat_pane))
    assert "Noted" not in get_ui_text(chat_pane)
