import asyncio
from datetime import UTC, datetime, timedelta

from PySide6.QtCore import QDate, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QCheckBox

from companion.core.types.memories import (
    CommitmentOutcome,
    Evidence,
    MemoryKind,
    MemoryOrigin,
    MemoryStatus,
    PinReason,
    Tier,
)
from tests.support.polling import wait_until
from tests.ui.driver import (
    click_button,
    click_menu_item,
    get_toast_text,
    get_ui_text,
    press_keys,
    type_text,
    wait_for_dialog,
    wait_for_widget,
)
from tests.ui.memory.card_helpers import click_card, get_card_detail, get_titles, wait_for_titles


async def open_memory(pane, title):
    await click_card(pane.cards, title)
    await wait_until(lambda: pane.side.editor.text.toPlainText() == title)
    return pane.side.editor.text


def replace_text(field, text):
    press_keys(field, "Ctrl+A")
    press_keys(field, "Backspace")
    type_text(field, text)


async def test_create_memory_and_edit_each_field(pane, app, robin_id, select_option):
    await click_button(pane, "New")
    form = await wait_for_dialog(pane)
    await click_button(form, "Save")
    await wait_until(lambda: "A memory needs some words." in get_ui_text(form))
    type_text(await wait_for_widget(form, "What to remember"), "Has a cold")
    await click_button(form, "Save")
    await wait_until(lambda: pane.side.editor.text.toPlainText() == "Has a cold")

    def wait_for_fields(**fields):
        return wait_until(
            lambda: pane.cards.selected_values and fields.items() <= vars(pane.cards.selected_values[0]).items(), 10
        )

    await select_option(pane.side, "Kind", "Note")
    await select_option(pane.side, "Lasts", "A week")
    await wait_for_fields(kind=MemoryKind.NOTE, lifetime=timedelta(days=7))
    assert get_card_detail(pane.cards, "Has a cold") == "Note · Fades in 7 days"
    press_keys(await wait_for_widget(pane, "Importance"), "End")
    await wait_for_fields(importance=10)
    await click_button(pane.side, "Cold")
    await wait_for_fields(tier=Tier.COLD)
    await click_button(pane.side, "Pin")
    await wait_for_fields(tier=Tier.HOT, pin=PinReason.USER)
    press_keys(await wait_for_widget(pane, "Share with every persona"), "Space")
    await wait_for_fields(persona_id=None)
    await select_option(pane.side, "Kind", "Event")
    await click_button(pane, "Set a date…")
    form = await wait_for_dialog(pane)
    (await wait_for_widget(form, "Date")).setSelectedDate(QDate(2026, 7, 1))
    await click_button(form, "Set the date")
    await wait_for_fields(starts_at=datetime(2026, 7, 1, tzinfo=UTC))
    await click_button(pane, "1 Jul 2026")
    await click_button(await wait_for_dialog(pane), "No date")
    await wait_for_fields(starts_at=None, ends_at=None)


async def test_text_edit_supports_undo_redo_and_version_restore(pane, context, add_memory):
    await add_memory("Likes olives")
    field = await open_memory(pane, "Likes olives")
    replace_text(field, "Hates olives")
    press_keys(field, "Return")
    await wait_for_titles(pane.cards, "Hates olives")
    await click_button(context.window, "Undo")
    await wait_until(lambda: field.toPlainText() == "Likes olives")
    await context.redo()
    await wait_until(lambda: field.toPlainText() == "Hates olives")
    await click_button(pane, "Bring back")
    await wait_for_titles(pane.cards, "Likes olives")


async def test_unsaved_text_survives_refresh_and_saves_to_original_memory(pane, app, add_memory):
    olives, _ = await add_memory("Likes olives"), await add_memory("Plays the cello")
    field = await open_memory(pane, "Likes olives")
    replace_text(field, "Likes green olives")
    await app.memories.set_pinned([olives], True)
    await wait_until((await wait_for_widget(pane.side, "Pin")).isChecked)
    assert field.toPlainText() == "Likes green olives"
    await open_memory(pane, "Plays the cello")
    await wait_for_titles(pane.cards, "Plays the cello", "Likes green olives")


async def test_click_registers_when_focus_loss_triggers_save(pane, add_memory):
    await add_memory("Likes olives")
    replace_text(await open_memory(pane, "Likes olives"), "Likes green olives")
    button = await wait_for_widget(pane, "Move to trash")
    await wait_until(pane.side.editor.text.hasFocus)
    button.setFocus(Qt.FocusReason.MouseFocusReason)
    QTest.mousePress(button, Qt.MouseButton.LeftButton)
    await wait_for_titles(pane.cards, "Likes green olives")
    await asyncio.sleep(0.1)
    QTest.mouseRelease(button, Qt.MouseButton.LeftButton)
    await wait_for_titles(pane.cards)


async def test_rejected_edit_shows_error_and_reverts_control(pane, context, app, robin_id):
    app.settings.update_section("memory", hot_tokens=100)
    await app.memories.create_memory(robin_id, "word " * 400)
    await wait_until(lambda: pane.cards.entries)
    await click_card(pane.cards, get_titles(pane.cards)[0])
    await click_button(pin := await wait_for_widget(pane.side, "Pin"))
    await wait_until(lambda: get_toast_text(context))
    assert not pin.isChecked()
    replace_text(field := pane.side.editor.text, " ")
    press_keys(field, "Return")
    await wait_until(lambda: get_toast_text(context) == "A memory needs some words.")
    assert field.toPlainText().startswith("word word")


async def test_superseded_memory_is_reinstated_from_history(pane, clock, add_memory):
    lisbon = await add_memory("Sam lives in Lisbon")
    clock.advance(days=3)
    await add_memory("Sam lives in Porto", supersedes=lisbon)
    await open_memory(pane, "Sam lives in Porto")
    assert "10 Jun 2026 to 13 Jun 2026" in get_ui_text(pane.side)
    await click_button(pane, "Bring back")
    await wait_for_titles(pane.cards, "Sam lives in Lisbon")


async def test_promise_can_be_marked_done(pane, add_memory, get_memory):
    promise = await add_memory("Ask about the interview", kind=MemoryKind.PROMISE)
    await open_memory(pane, "Ask about the interview")
    await click_button(pane, "Tick off")
    await wait_for_widget(pane, "Reopen")
    assert (await get_memory(promise)).outcome is CommitmentOutcome.DONE


async def test_multiple_memories_are_trashed_and_restored(pane, context, add_memory):
    for text in ("Likes olives", "Plays the cello", "Teaches history"):
        await add_memory(text)
    await click_card(pane.cards, "Likes olives")
    await click_card(pane.cards, "Teaches history", Qt.KeyboardModifier.ControlModifier)
    await wait_until(lambda: "2 selected" in get_ui_text(pane.side))
    press_keys(pane.cards, "Delete")
    await wait_for_titles(pane.cards, "Plays the cello")
    assert get_toast_text(context) == "Moved 2 memories to the trash"
    await click_button(pane, "Trash")
    await click_card(pane.cards, "Likes olives")
    await click_button(pane, "Restore")
    await wait_for_titles(pane.cards, "Teaches history")
    await click_button(pane, "Back")
    await wait_for_titles(pane.cards, "Plays the cello", "Likes olives")


async def test_trash_dialog_lists_dependants_and_can_keep_them(pane, add_memory):
    cello = await add_memory("Plays the cello")
    await add_memory(
        "Music calms Sam", kind=MemoryKind.THOUGHT, origin=MemoryOrigin.REFLECTED, evidence=(Evidence(basis_id=cello),)
    )
    await open_memory(pane, "Plays the cello")
    await wait_for_widget(pane.side, "Music calms Sam")
    await click_button(pane, "Move to trash")
    preview = await wait_for_dialog(pane)
    assert (await wait_for_widget(preview, "What goes too")).toPlainText() == "Thought · Music calms Sam"
    press_keys(preview.findChild(QCheckBox), "Space")
    await click_button(preview, "Move to trash")
    await wait_for_titles(pane.cards, "Music calms Sam")


async def test_erase_dialog_previews_affected_items(pane, context, add_memory, get_memory):
    secret = await add_memory("Sam owes Zorbo money", quote="I owe Zorbo money")
    await add_memory("Likes olives")
    await open_memory(pane, "Sam owes Zorbo money")
    await click_button(pane, "Erase for good…")
    preview = await wait_for_dialog(pane)
    await wait_until(lambda: "1 memory and 1 message will go." in get_ui_text(preview))
    await click_button(preview, "Cancel")
    assert (await get_memory(secret)).status is MemoryStatus.LIVE

    await click_button(pane, "More")
    await click_menu_item("Erase a name or phrase everywhere")
    field = await wait_for_widget(context.window, "Words to erase")
    type_text(field, "zorbo")
    assert not field.window().action_button.isEnabled()
    erase = await wait_for_widget(field.window(), "Erase")
    model = (await wait_for_widget(field.window(), "What will be erased")).model()
    assert model.index(1).data().endswith("I owe Zorbo money")
    await click_button(erase)
    await wait_until(lambda: get_toast_text(context) == "Erased for good")
    await wait_for_titles(pane.cards, "Likes olives")
    assert await get_memory(secret) is None
    assert "Zorbo" not in get_ui_text(pane) + pane.side.editor.text.toPlainText()


async def test_erase_preview_omits_zero_message_count(pane, app, robin_id):
    await app.memories.create_memory(robin_id, "Likes olives")
    await open_memory(pane, "Likes olives")
    await click_button(pane, "Erase for good…")
    preview = await wait_for_dialog(pane)
    await wait_until(lambda: "1 memory will go." in get_ui_text(preview))


async def test_ask_first_queues_memories_for_review(pane, run_turn):
    await click_button(pane, "More")
    await click_menu_item("Ask before remembering")
    await run_turn("I am allergic to peanuts.")
    await run_turn("My sister Ana lives in Porto.")
    await wait_until(lambda: "2 memories wait for your yes" in get_ui_text(pane))
    assert get_titles(pane.cards) == []
    await click_button(pane, "Review")
    sister, peanuts = await wait_until(lambda: get_titles(pane.cards))
    for title, answer in ((sister, "Decline"), (peanuts, "Accept")):
        await open_memory(pane, title)
        await click_button(pane, answer)
        await wait_until(lambda title=title: title not in get_titles(pane.cards))
    await click_button(pane, "Back")
    await wait_for_titles(pane.cards, peanuts)
