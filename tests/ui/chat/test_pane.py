import asyncio

from PySide6.QtGui import QInputMethodEvent
from PySide6.QtWidgets import QApplication, QPlainTextEdit

from companion.core.errors import ModelError
from companion.core.types.messages import MAX_MESSAGE_CHARACTERS
from companion.core.types.personas import PersonaProfile
from tests.support.polling import wait_until
from tests.support.servers import MockResponse, ScriptedServer
from tests.ui.chat.helpers import click_context_menu, get_texts, send_and_wait, send_message, wait_for_texts
from tests.ui.driver import (
    click_button,
    click_menu_item,
    find_by_name,
    get_toast_text,
    get_ui_text,
    press_keys,
    type_text,
    wait_for_dialog,
    wait_for_widget,
)
from ui.chat.pane import ChatPane


async def test_reply_renders_while_streaming(chat_pane, model):
    start_event, resume_event = asyncio.Event(), asyncio.Event()
    model.replies.append([start_event, "Hello", resume_event, " there, **Sam**."])
    assert "Say hello to Robin" in get_ui_text(chat_pane)
    send_message(chat_pane, "Hi")
    await wait_for_widget(chat_pane, "Robin is thinking")
    start_event.set()
    await wait_for_texts(chat_pane, "Hi", "Hello")
    await wait_until(lambda: not find_by_name(chat_pane, "Robin is thinking"))
    resume_event.set()
    await wait_for_texts(chat_pane, "Hi", "Hello there, Sam.")
    assert chat_pane.composer.field.toPlainText() == ""


async def test_stop_keeps_partial_reply(chat_pane, model):
    model.replies.append(["Once upon", asyncio.Event(), " a time"])
    send_message(chat_pane, "A story")
    await wait_for_texts(chat_pane, "A story", "Once upon")
    await click_button(chat_pane, "Stop the reply")
    await wait_until(lambda: "Stopped" in get_ui_text(chat_pane))
    assert get_texts(chat_pane) == ["A story", "Once upon"]
    await wait_until(lambda: not find_by_name(chat_pane, "Stop the reply"))


async def test_reply_stopped_before_first_token_can_be_retried(chat_pane, model):
    model.replies.append([asyncio.Event()])
    send_message(chat_pane, "Hi")
    await wait_until(lambda: model.requests)
    press_keys(chat_pane.composer.field, "Esc")
    await click_button(chat_pane, "Retry")
    await wait_for_texts(chat_pane, "Hi", "I see.")


async def test_model_error_keeps_partial_text_and_offers_retry(chat_pane, model):
    model.replies.extend([["Well, I", ModelError("The server went away.", "Start it again.")], "Back now."])
    send_message(chat_pane, "Hi")
    await wait_until(lambda: "The server went away. Start it again." in get_ui_text(chat_pane))
    assert get_texts(chat_pane) == ["Hi", "Well, I"]
    await click_button(chat_pane, "Retry")
    await wait_for_texts(chat_pane, "Hi", "Back now.")


async def test_regenerate_creates_selectable_versions(chat_pane, model):
    model.replies.extend(["First.", "Second."])
    await send_and_wait(chat_pane, "Hi")
    await click_button(chat_pane, "Regenerate")
    await wait_for_texts(chat_pane, "Hi", "Second.")
    await wait_until(lambda: "2/2" in get_ui_text(chat_pane))
    await click_button(chat_pane, "Previous version")
    await wait_for_texts(chat_pane, "Hi", "First.")
    await wait_until(lambda: "1/2" in get_ui_text(chat_pane))


async def test_edit_resends_message(chat_pane, model):
    await send_and_wait(chat_pane, "Hi")
    model.replies.append("Hello again.")
    press_keys(chat_pane.composer.field, "Ctrl+E")
    field = (await wait_for_dialog(chat_pane)).findChild(QPlainTextEdit)
    type_text(field, " Robin")
    await click_button(await wait_for_dialog(chat_pane), "Send")
    await wait_for_texts(chat_pane, "Hi Robin", "Hello again.")


async def test_message_deletion_can_be_undone(chat_pane, window, add_messages):
    await add_messages(["One", "Two", "Three", "Four"])
    await wait_for_texts(chat_pane, "One", "Two", "Three", "Four")
    await click_context_menu(chat_pane.transcript.rows[1], "Delete")
    await wait_for_texts(chat_pane, "One", "Three", "Four")
    await click_button(window, "Undo")
    await wait_for_texts(chat_pane, "One", "Two", "Three", "Four")


async def test_streaming_continues_while_delete_dialog_is_open(chat_pane, model, app, robin_id):
    await send_and_wait(chat_pane, "I am allergic to peanuts.")
    await wait_until(lambda: "Noted:" in get_ui_text(chat_pane))
    resume_event = asyncio.Event()
    model.replies.append(["Here is", resume_event, " the rest."])
    send_message(chat_pane, "Go on")
    await wait_until(lambda: get_texts(chat_pane)[-1] == "Here is")
    await click_context_menu(chat_pane.transcript.rows[0], "Delete")
    delete_dialog = await wait_for_dialog(chat_pane)
    assert "peanuts" in get_ui_text(delete_dialog)
    resume_event.set()
    await wait_until(lambda: get_texts(chat_pane)[-1] == "Here is the rest.")
    await click_button(delete_dialog, "Delete")
    await wait_for_texts(chat_pane, "I see.", "Go on", "Here is the rest.")
    assert await app.memories.list_live_memories(robin_id) == []


async def test_detected_memory_can_be_trashed_from_chip(chat_pane, app, robin_id):
    await send_and_wait(chat_pane, "I am allergic to peanuts.")
    [detected] = await wait_until(lambda: chat_pane.transcript.rows[0].message.linked_memories)
    await click_button(chat_pane, f"Don't remember “{detected.text}”")
    await wait_until(lambda: "Noted:" not in get_ui_text(chat_pane))
    assert await app.memories.list_live_memories(robin_id) == []


async def test_detected_memory_chip_opens_memory(chat_pane, window):
    await send_and_wait(chat_pane, "I am allergic to peanuts.")
    await click_button(chat_pane, "Noted: I am allergic to peanuts.")
    await wait_until(lambda: "open in chat" in get_ui_text(window))


async def test_erase_removes_message_without_undo(chat_pane, add_messages, app):
    await add_messages(["The quokka code is 4417.", "Understood."])
    await wait_for_texts(chat_pane, "The quokka code is 4417.", "Understood.")
    await click_context_menu(chat_pane.transcript.rows[0], "Erase for good…")
    await click_button(await wait_for_dialog(chat_pane), "Erase")
    await wait_for_texts(chat_pane, "Understood.")
    assert app.undo_state.undo is None


async def test_enter_does_not_send_during_ime_composition(chat_pane):
    field = chat_pane.composer.field
    type_text(field, "Hi ")
    QApplication.sendEvent(field, QInputMethodEvent("にほん", []))
    press_keys(field, "Return")
    assert field.toPlainText() == "Hi "
    commit_event = QInputMethodEvent()
    commit_event.setCommitString("日本")
    QApplication.sendEvent(field, commit_event)
    press_keys(field, "Shift+Return")
    send_message(chat_pane, "again")
    await wait_for_texts(chat_pane, "Hi 日本\nagain", "I see.")


async def test_rejected_message_stays_in_composer(chat_pane, window):
    long_text = "word " * (MAX_MESSAGE_CHARACTERS // 5 + 1)
    chat_pane.composer.set_text(long_text)
    await click_button(chat_pane, "Send")
    await wait_until(lambda: "200,000" in get_toast_text(window.context))
    assert chat_pane.composer.field.toPlainText() == long_text


async def test_draft_persists_after_window_closes(chat_pane, window, open_window):
    type_text(chat_pane.composer.field, "Half a thou")
    await window.shell.close()
    new_pane = (await open_window()).findChild(ChatPane)
    await wait_until(lambda: new_pane.composer.field.toPlainText() == "Half a thou")


async def test_each_persona_has_separate_chat_and_draft(chat_pane, window, app):
    await app.personas.create_persona(PersonaProfile(name="Juno & co", greeting="Juno here."))
    await send_and_wait(chat_pane, "Hi")
    type_text(chat_pane.composer.field, "For Robin")
    await click_button(window, "Switch persona")
    await click_menu_item("Juno & co")
    await wait_for_texts(chat_pane, "Juno here.")
    assert chat_pane.composer.field.toPlainText() == ""
    await click_button(window, "Switch persona")
    await click_menu_item("Robin")
    await wait_for_texts(chat_pane, "Hi", "I see.")
    await wait_until(lambda: chat_pane.composer.field.toPlainText() == "For Robin")


async def test_off_the_record_writes_nothing_to_disk(chat_pane, app):
    await send_and_wait(chat_pane, "Hi")
    await click_button(chat_pane, "Off the record")
    await wait_for_texts(chat_pane)
    await wait_until(lambda: "Nothing said here is saved" in get_ui_text(chat_pane) and chat_pane.composer.isEnabled())
    await send_and_wait(chat_pane, "I am allergic to quokkas.")
    type_text(chat_pane.composer.field, "quokka draft")
    await click_button(chat_pane, "Leave")
    await wait_for_texts(chat_pane, "Hi", "I see.")
    await app.run_pending_work()
    assert chat_pane.composer.field.toPlainText() == ""
    assert not [path for path in app.paths.data.rglob("*") if path.is_file() and b"quokka" in path.read_bytes()]


async def test_header_shows_whether_model_is_local(chat_pane, app):
    with ScriptedServer() as server:
        app.settings.update_section("chat", provider="ollama", url=server.url, model="small")
        assert "may pass them on" in get_ui_text(chat_pane.header)
        for description, expected in (
            ({"model_info": {"llama.context_length": 4000}}, "Your words stay on this computer"),
            ({"remote_host": "https://cloud.example"}, "Your words are sent"),
        ):
            server.routes["/api/show"] = MockResponse(description)
            await app.models.refresh_locality()
            assert expected in get_ui_text(chat_pane.header)
    app.settings.update_section("chat", provider="anthropic", url="", model="large")
    assert "Your words are sent" in get_ui_text(chat_pane.header)


async def test_messages_support_keyboard_navigation(chat_pane, add_messages):
    await add_messages(["One", "Two", "Three", "Four"])
    await wait_for_texts(chat_pane, "One", "Two", "Three", "Four")
    for keys in ("Up", "Up", "Ctrl+C"):
        press_keys(QApplication.focusWidget(), keys)
    assert QApplication.clipboard().text() == "Three"
    press_keys(QApplication.focusWidget(), "Space")
    await click_menu_item("Delete")
    await wait_for_texts(chat_pane, "One", "Two", "Four")
    assert QApplication.focusWidget() is chat_pane.transcript.rows[2].text
    press_keys(QApplication.focusWidget(), "Tab")
    assert QApplication.focusWidget() is chat_pane.composer.field
