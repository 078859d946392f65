from datetime import timedelta

from PySide6.QtCore import QDate, Qt
from PySide6.QtWidgets import QAbstractButton, QComboBox, QLabel, QStyle, QStyleOptionComboBox

from companion.core.types.memories import EntityKind, Evidence, MemoryKind, MemoryOrigin, Tier
from companion.core.types.personas import PersonaProfile
from tests.support.polling import wait_until
from tests.ui.driver import (
    click_button,
    find_visible,
    get_toast_text,
    get_ui_text,
    press_keys,
    press_tab,
    type_text,
    wait_for_widget,
)
from tests.ui.memory.card_helpers import click_card, get_card_detail, get_titles, wait_for_titles
from ui.memory import card_list
from ui.memory.card_list import PAGE_SIZE


async def test_empty_list_shows_hint_and_updates_on_new_memory(pane, run_turn):
    await wait_until(lambda: "What you tell Robin about yourself" in get_ui_text(pane))
    await run_turn("I am allergic to peanuts.")
    await wait_until(lambda: pane.cards.entries)
    assert "peanuts" in get_titles(pane.cards)[0]
    assert "Nothing here yet" not in get_ui_text(pane)


async def test_search_matches_semantically_and_by_prefix(pane, app, add_memory):
    for text in ("Sam's dog is a beagle", "Sam teaches history", "Sam plays the cello"):
        await add_memory(text)
    await app.search.drain_index_queue()
    type_text(pane.search, "teach")
    await wait_for_titles(pane.cards, "Sam teaches history")
    press_keys(pane.search, "Esc")
    type_text(pane.search, "musical instrument")
    await wait_until(lambda: get_titles(pane.cards)[:1] == ["Sam plays the cello"])
    press_keys(pane.search, "Down")
    assert [memory.text for memory in pane.cards.selected_values] == ["Sam plays the cello"]


async def test_list_groups_by_date_and_applies_each_filter(pane, app, robin_id, clock, add_memory, select_option):
    await app.entities.create_entity(robin_id, "Ana", EntityKind.PERSON)
    await add_memory("Ana is vegetarian")
    clock.advance(days=40)
    await app.memories.create_memory(robin_id, "Went to Rome", kind=MemoryKind.EVENT, tier=Tier.COLD)
    clock.advance(days=2)
    await app.memories.create_memory(robin_id, "Likes tea", scope=None)
    await wait_for_titles(pane.cards, "Likes tea", "Went to Rome", "Ana is vegetarian")
    assert [entry.group for entry in pane.cards.entries] == ["Today", "Past week", "June"]

    await click_button(pane, "Events")
    await wait_for_titles(pane.cards, "Went to Rome")
    await click_button(pane, "All 3")
    await click_button(pane, "Filter")
    for name, choice, expected_title in (
        ("tier", "Cold", "Went to Rome"),
        ("scope", "Shared", "Likes tea"),
        ("person", "Ana", "Ana is vegetarian"),
        ("date", "Today", "Likes tea"),
    ):
        await select_option(pane, f"Filter by {name}", choice)
        await wait_for_titles(pane.cards, expected_title)
        assert "Filter · 1" in get_ui_text(pane)
        await click_button(pane, "Clear filters")
        await wait_until(lambda: len(pane.cards.entries) == 3)
    await select_option(pane, "Filter by date", "Between…")
    for field_name in ("From", "To"):
        (await wait_for_widget(pane, field_name)).setDate(QDate(2026, 6, 10))
    await wait_for_titles(pane.cards, "Ana is vegetarian")


async def test_list_paginates_and_keeps_scroll_position_on_insert(pane, app, robin_id):
    for number in range(PAGE_SIZE + 20):
        await app.memories.create_memory(robin_id, f"Owns stamp {number}")
    await wait_until(lambda: get_titles(pane.cards)[:1] == [f"Owns stamp {PAGE_SIZE + 19}"])
    assert len(pane.cards.entries) == PAGE_SIZE
    pane.cards.scrollToBottom()
    await click_card(pane.cards, "Owns stamp 12")
    card_rect = pane.cards.visualItemRect(pane.cards.currentItem())
    await app.memories.create_memory(robin_id, "Likes tea")
    await wait_until(lambda: get_titles(pane.cards)[0] == "Likes tea")
    assert [memory.text for memory in pane.cards.selected_values] == ["Owns stamp 12"]
    assert pane.cards.visualItemRect(pane.cards.currentItem()) == card_rect


async def test_select_all_includes_unloaded_rows_up_to_limit(pane, context, app, robin_id, monkeypatch):
    for number in range(PAGE_SIZE + 5):
        await app.memories.create_memory(robin_id, f"Owns stamp {number}")
    await wait_until(lambda: get_titles(pane.cards)[:1] == [f"Owns stamp {PAGE_SIZE + 4}"])
    press_keys(pane.cards, "Ctrl+A")
    await wait_until(lambda: f"{PAGE_SIZE + 5} selected" in get_ui_text(pane.side))
    assert not get_toast_text(context)
    monkeypatch.setattr(card_list, "MAX_SELECTION", 3)
    press_keys(pane.cards, "Ctrl+A")
    await wait_until(lambda: "3 selected" in get_ui_text(pane.side))
    assert get_toast_text(context) == "Selected the first 3, the most at one time."


async def test_card_detail_shows_creation_date(pane, clock, add_memory):
    rome = await add_memory("Went to Rome", kind=MemoryKind.EVENT, starts_at=clock.now() - timedelta(days=90))
    await add_memory(
        "Sam loves travel", kind=MemoryKind.THOUGHT, origin=MemoryOrigin.REFLECTED, evidence=(Evidence(basis_id=rome),)
    )
    await wait_for_titles(pane.cards, "Sam loves travel", "Went to Rome")
    assert get_card_detail(pane.cards, "Went to Rome") == "Event · Today · dated 12 Mar 2026"
    assert get_card_detail(pane.cards, "Sam loves travel") == "Thought · Today · drawn from 1 memory"


async def test_tab_order_visits_filters_before_list(pane):
    await wait_until(pane.isActiveWindow)
    await click_button(pane, "Filter")
    (await wait_for_widget(pane, "Filter by tier")).setFocus()
    assert [press_tab(pane) for _ in range(6)] == [
        *(f"Filter by {name}" for name in ("person", "date", "scope", "status")),
        "Clear filters",
        "Memories",
    ]


async def test_show_memory_resets_filters(pane, app, add_memory):
    olives = await add_memory("Likes olives")
    await app.memories.trash_memories([olives])
    await click_button(pane, "Events")
    type_text(pane.search, "holiday")
    pane.show_memory(olives)
    await wait_for_titles(pane.cards, "Likes olives")
    await wait_for_widget(pane.side, "Restore")
    assert [memory.id for memory in pane.cards.selected_values] == [olives]


async def test_evidence_link_opens_message_in_chat(pane, context, add_memory):
    await add_memory("Sam lives in Porto", quote="We finally got the keys!")
    await click_card(pane.cards, "Sam lives in Porto")
    requested_ids = []
    context.message_requested.connect(requested_ids.append)
    await click_button(pane, "You, 10 Jun 2026 · open in chat")
    assert "“We finally got the keys!”" in get_ui_text(pane.side)
    assert (await context.app.chat.get_message(*requested_ids)).text == "We finally got the keys!"


async def test_switching_persona_clears_list_and_editor(pane, context, app, add_memory):
    await add_memory("Likes olives")
    await click_card(pane.cards, "Likes olives")
    await wait_for_widget(pane, "Move to trash")
    await context.switch_persona((await app.personas.create_persona(PersonaProfile(name="Kit"))).id)
    await wait_for_titles(pane.cards)
    assert "olives" not in get_ui_text(pane) + pane.side.editor.text.toPlainText()


async def test_html_is_rendered_as_plain_text(pane, app, robin_id, add_memory):
    markup = '<b>R&D</b> <img src="missing.png">'
    await app.entities.create_entity(robin_id, "<b>R&D</b>", EntityKind.ORGANISATION)
    await add_memory(markup)
    await click_card(pane.cards, markup)
    await wait_until(lambda: f"“{markup}”" in get_ui_text(pane.side))
    assert pane.side.editor.text.toPlainText() == markup
    assert {label.textFormat() for label in find_visible(pane, QLabel)} == {Qt.TextFormat.PlainText}
    assert "&lt;img" in pane.cards.item(0).toolTip()
    assert "<img" not in pane.cards.item(0).toolTip()


async def test_pane_fits_minimum_size_and_controls_have_accessible_names(pane, context, add_memory):
    context.window.resize(724, 570)
    await add_memory("Has a cold " + "a" * 300, kind=MemoryKind.NOTE)
    await wait_until(lambda: pane.cards.entries)
    await click_card(pane.cards, get_titles(pane.cards)[0])
    await click_button(pane, "Filter")
    await wait_for_widget(pane, "Lasts")
    assert pane.minimumSizeHint().width() <= 724
    assert pane.minimumSizeHint().height() <= 570
    await wait_until(lambda: pane.side.editor.width() < pane.side.width())
    for box in find_visible(pane, QComboBox):
        box.initStyleOption(option := QStyleOptionComboBox())
        field = QStyle.ComplexControl.CC_ComboBox, option, QStyle.SubControl.SC_ComboBoxEditField, box
        assert box.width() - box.style().subControlRect(*field).width() <= 40, "combo box padding exceeds 40 px"
    controls = [widget for widget in find_visible(pane) if widget.focusPolicy() & Qt.FocusPolicy.TabFocus]
    assert [
        widget for widget in controls if not widget.accessibleName() and not isinstance(widget, QAbstractButton)
    ] == []
