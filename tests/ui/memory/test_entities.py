from PySide6.QtCore import Qt

from companion.core.types.memories import EntityKind
from companion.store.tables.entities import EntityRow
from tests.support.polling import wait_until
from tests.ui.driver import click_button, get_ui_text, press_keys, type_text, wait_for_dialog, wait_for_widget
from tests.ui.memory.card_helpers import click_card, get_card_detail, wait_for_titles


async def test_entity_links_memories_that_mention_its_aliases(pane, add_memory):
    await add_memory("Annie is vegetarian")
    await add_memory("Likes olives")
    await click_button(pane, "People")
    await click_button(pane, "New")
    form = await wait_for_dialog(pane)
    type_text(await wait_for_widget(form, "Name"), "Ana")
    await click_button(form, "Save")
    aliases = await wait_for_widget(pane, "Other names")
    type_text(aliases, "Annie, Nana")
    press_keys(aliases, "Return")
    await wait_until(lambda: get_card_detail(pane.cards, "Ana") == "Person · 1 memory · Annie, Nana")
    await click_button(pane, "Show all memories")
    await wait_for_titles(pane.cards, "Annie is vegetarian")
    await click_card(pane.cards, "Annie is vegetarian")
    await click_button(pane.side, "Ana")
    await wait_for_titles(pane.cards, "Ana")
    await click_button(pane, "Remove this name")
    await wait_for_titles(pane.cards)


async def test_merge_candidate_can_be_dismissed_or_merged(pane, context, app, app_db, robin_id, add_memory):
    ana, anna = [await app.entities.create_entity(robin_id, name, EntityKind.PERSON) for name in ("Ana", "Anna")]
    await add_memory("Ana is vegetarian")
    await app_db.write(lambda tx: setattr(tx.require_row(EntityRow, anna), "maybe_same_as", ana))
    await click_button(pane, "People")
    await wait_for_titles(pane.cards, "Anna", "Ana")
    await click_card(pane.cards, "Anna")
    await wait_until(lambda: "Is Anna the same as Ana?" in get_ui_text(pane))
    await click_button(pane, "Keep apart")
    await wait_for_titles(pane.cards, "Ana", "Anna")
    await context.undo()
    await click_button(pane, "Merge")
    await wait_for_titles(pane.cards, "Ana")
    assert get_card_detail(pane.cards, "Ana").endswith("Anna")


async def test_any_two_entities_can_be_merged(pane, app, robin_id, select_option):
    for name in ("Bea", "Mum", "Beatriz"):
        await app.entities.create_entity(robin_id, name, EntityKind.PERSON)
    await click_button(pane, "People")
    await click_card(pane.cards, "Bea")
    await click_card(pane.cards, "Beatriz", Qt.KeyboardModifier.ControlModifier)
    await click_button(pane, "Merge into Beatriz")
    await wait_for_titles(pane.cards, "Beatriz", "Mum")
    await click_card(pane.cards, "Beatriz")
    await click_button(pane, "Merge with…")
    form = await wait_for_dialog(pane)
    await select_option(form, "The same as", "Mum")
    await click_button(form, "Merge")
    await wait_for_titles(pane.cards, "Beatriz")
