import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QContextMenuEvent, QFontMetrics
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from companion.core.types.memories import MemoryKind, Tier
from companion.memory.tiers.assignment import record_uses
from tests.support.memories import DEFAULT_POLICY, insert_memory
from tests.support.polling import wait_until
from tests.ui.driver import (
    click_button,
    click_menu_item,
    get_toast_text,
    get_ui_text,
    press_keys,
    show_widget,
    wait_for_widget,
)
from tests.ui.memory.card_helpers import click_card, get_card_detail, locate_card, wait_for_titles
from ui.memory.card_delegate import split_first_line
from ui.theme.theme import get_font
from ui.tiers.pane import TiersPane

LEFT_BUTTON = Qt.MouseButton.LeftButton


@pytest.fixture
def pane(context):
    return show_widget(context, TiersPane(context))


def get_card_lists(pane):
    return [pane.columns[tier].cards for tier in Tier]


async def drag_card(source, title, target):
    """Drag the card `title` from `source` over `target` without releasing, and return the pointer position."""
    start = await locate_card(source, title)
    end = source.viewport().mapFromGlobal(target.mapToGlobal(QPoint(80, 80)))
    QTest.mousePress(source.viewport(), LEFT_BUTTON, pos=start)
    for point in (start + QPoint(20, 0), end):
        QTest.mouseMove(source.viewport(), point)
    return end


async def test_drag_moves_card_and_supports_undo_redo(pane, context, app_db, robin_id):
    hot, warm, cold = get_card_lists(pane)
    await insert_memory(app_db, robin_id, "Likes olives")
    end = await drag_card(warm, "Likes olives", cold)
    press_keys(warm, "Esc")
    QTest.mouseRelease(warm.viewport(), LEFT_BUTTON, pos=end)
    QTest.mouseRelease(warm.viewport(), LEFT_BUTTON, pos=await drag_card(warm, "Likes olives", hot))
    await wait_for_titles(hot, "Likes olives")
    await wait_for_titles(warm)
    await wait_until(lambda: len(pane.moves.entries) == 1)
    assert get_card_detail(pane.moves, "Likes olives").startswith("Hot · Moved by you")
    await click_button(context.window, "Undo")
    await wait_for_titles(warm, "Likes olives")
    await context.redo()
    await wait_for_titles(hot, "Likes olives")


async def test_keyboard_moves_card_and_focus_follows(pane, context, app, robin_id):
    hot, warm, cold = get_card_lists(pane)
    await app.memories.create_memory(robin_id, "Likes olives")
    await click_card(hot, "Likes olives")
    for target in (warm, cold):
        press_keys(pane.focusWidget(), "Ctrl+Right")
        await wait_for_titles(target, "Likes olives")
    QApplication.sendEvent(cold, QContextMenuEvent(QContextMenuEvent.Reason.Keyboard, QPoint(), QPoint()))
    await click_menu_item("Pin")
    await wait_until(lambda: get_card_detail(hot, "Likes olives") == "Pinned")


async def test_pane_shows_progress_maintenance_budget_and_chart(pane, context, app, app_db, robin_id, clock):
    hot, warm, _ = get_card_lists(pane)
    olives = await insert_memory(app_db, robin_id, "Likes olives")
    for _ in range(3):
        await app_db.write(record_uses, [olives], DEFAULT_POLICY)
    await insert_memory(app_db, robin_id, "Lives in Porto", importance=8)
    await insert_memory(app_db, robin_id, "On the train", kind=MemoryKind.NOTE, transient=True)
    await wait_until(lambda: get_card_detail(hot, "On the train") == "Fades in 1 hour")
    assert get_card_detail(hot, "Lives in Porto") == "Cools in 24 hours unless used"
    await wait_until(lambda: get_card_detail(warm, "Likes olives") == "Used 3 of 5 to turn hot")
    await click_button(pane, "Tidy up now")
    await wait_until(lambda: get_toast_text(context) == "Nothing needed tidying.")

    clock.advance(days=2)
    await click_button(pane, "Tidy up now")
    await wait_until(lambda: get_toast_text(context) == "Notes that ran out: 1. Moved to a cooler tier: 1.")
    await wait_for_titles(hot)
    await wait_until(lambda: "Unused for a day" in get_card_detail(pane.moves, "Lives in Porto"))
    await wait_until(
        lambda: [(bar.amounts["hot"], bar.amounts["warm"]) for bar in pane.chart.bars] == [(2, 1), (2, 1), (0, 2)]
    )
    app.settings.update_section("memory", hot_tokens=500)
    await wait_until(lambda: "0 of 500 tokens" in get_ui_text(pane))
    assert pane.minimumSizeHint().width() <= 724


async def test_card_opens_in_browser_where_undo_shortcut_works(window, app, robin_id):
    await app.memories.create_memory(robin_id, "Likes olives")
    await click_button(window.rail, "Tiers")
    hot = window.findChild(TiersPane).columns[Tier.HOT].cards
    await click_card(hot, "Likes olives")
    press_keys(hot, "Return")
    assert (await wait_for_widget(window, "Memory text")).toPlainText() == "Likes olives"
    cards = await wait_for_widget(window, "Memories")
    await wait_for_titles(cards, "Likes olives")
    cards.setFocus()
    press_keys(cards, "Delete")
    await wait_for_titles(cards)
    press_keys(cards, "Ctrl+Z")
    await wait_for_titles(cards, "Likes olives")


def test_narrow_card_wraps_title_at_word_boundary(pane):
    title_font = get_font()
    width = QFontMetrics(title_font).horizontalAdvance("🐈 Miso has a check")
    assert split_first_line("🐈 Miso has a checkup tomorrow", title_font, width) == [
        "🐈 Miso has a",
        "checkup tomorrow",
    ]
    assert split_first_line("Miso", title_font, width) == ["Miso"]
