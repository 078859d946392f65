from datetime import timedelta

import pytest
from PySide6.QtCore import QPoint
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtWidgets import QApplication, QLineEdit

from companion.core.types.memories import MemoryKind, ProfileSection
from companion.core.types.personas import PersonaProfile
from tests.support.memories import insert_memory
from tests.support.polling import wait_until
from tests.ui.driver import (
    click_button,
    click_menu_item,
    find_by_name,
    find_visible,
    get_ui_text,
    press_keys,
    press_tab,
    type_text,
    wait_for_dialog,
    wait_for_widget,
)
from ui.chat.pane import ChatPane
from ui.profile.lines import LineGroup, MemoryLine


def get_lines(column):
    """Return the texts of each non-empty group in `column`, by title."""
    groups = {group.accessibleName(): group.lines.values() for group in find_visible(column, LineGroup)}
    return {title: [line.accessibleName() for line in lines] for title, lines in groups.items() if lines}


@pytest.fixture
def pane(runner, app, app_db, robin_id, window, clock):
    async def open_pane():
        old_id = await insert_memory(app_db, robin_id, "I live in Lisbon")
        clock.advance(days=1)
        await insert_memory(app_db, robin_id, "I live in Porto", supersedes=old_id, quote="Big news: Porto it is")
        await insert_memory(app_db, robin_id, "I work as a vet")
        await app.search.drain_index_queue()
        await click_button(window.rail, "About you")
        pane = window.stack.currentWidget()
        await wait_until(lambda: get_lines(pane.sections))
        return pane

    return runner.run(open_pane())


async def test_line_opens_evidence_and_history_and_is_edited_with_undo(pane, window):
    assert len(find_visible(pane.sections, LineGroup)) == 9
    assert get_lines(pane.sections) == {"Home": ["I live in Porto"], "Work and study": ["I work as a vet"]}
    await click_button(pane.sections, "I live in Porto")
    await wait_until(lambda: "Big news: Porto it is" in get_ui_text(pane.side))
    assert "I live in Lisbon" in get_ui_text(pane.side)

    press_keys(find_by_name(pane.sections, "I live in Porto")[0], "Return")
    editor = window.focusWidget()
    type_text(editor, " with Ana")
    press_keys(editor, "Return")
    await wait_until(lambda: get_lines(pane.sections)["Home"] == ["I live in Porto with Ana"])
    await click_button(window, "Undo")
    await wait_until(lambda: get_lines(pane.sections)["Home"] == ["I live in Porto"])


async def test_line_is_moved_taken_off_and_trashed_with_undo(pane, window):
    original = get_lines(pane.sections)
    await click_button(pane.sections, "I work as a vet")
    press_keys(await wait_for_widget(pane.side, "Section"), "Down")
    await wait_until(lambda: get_lines(pane.sections).get("People and pets") == ["I work as a vet"])
    await click_button(window, "Undo")
    await wait_until(lambda: get_lines(pane.sections) == original)

    (line,) = find_by_name(pane.sections, "I work as a vet")
    QApplication.sendEvent(line, QContextMenuEvent(QContextMenuEvent.Reason.Keyboard, QPoint(), QPoint()))
    await click_menu_item("Take off this page")
    await wait_until(lambda: "Work and study" not in get_lines(pane.sections))
    await click_button(window, "Undo")

    press_keys(await wait_for_widget(pane.sections, "I work as a vet"), "Delete")
    await wait_until(lambda: "Work and study" not in get_lines(pane.sections))
    await click_button(window, "Undo")
    await wait_until(lambda: get_lines(pane.sections) == original)


async def test_added_instruction_reaches_the_prompt(pane, run_turn, model):
    await click_button(pane, "Add to How I want to be talked to")
    dialog = await wait_for_dialog(pane)
    type_text(dialog.findChild(QLineEdit), "Rhyme")
    await click_button(dialog, "Add")
    await wait_until(lambda: get_lines(pane.sections).get("How I want to be talked to") == ["Rhyme"])
    await run_turn("Hello there")
    assert 'in every reply.\n- "Rhyme"' in model.last_prompt


async def test_long_section_expands_and_keys_follow_the_layout(pane, app_db, robin_id, window):
    for number in range(7):
        await insert_memory(app_db, robin_id, f"My nickname is Number {number}", section=ProfileSection.IDENTITY)
    await click_button(pane, "Show more (2)")
    await wait_until(lambda: len(get_lines(pane.sections)["Who I am"]) == 7)
    await wait_until(lambda: pane.sections.list_lines()[7].accessibleName() == "I live in Porto")
    last_line = find_by_name(pane.sections, get_lines(pane.sections)["Who I am"][-1], MemoryLine)[0]
    last_line.setFocus()
    assert [press_tab(pane), press_tab(pane)] == ["Add to Home", "I live in Porto"]
    press_keys(window.focusWidget(), "Down")
    assert window.focusWidget().accessibleName() == "I work as a vet"


async def test_timeline_groups_by_month_and_jumps_to_the_chat(pane, app_db, robin_id, window, clock):
    dates = {"starts_at": clock.now() - timedelta(days=365), "ends_at": clock.now() - timedelta(days=364)}
    await insert_memory(app_db, robin_id, "We adopted Miso", kind=MemoryKind.EVENT, **dates)
    window.resize(800, 600)
    await click_button(pane, "Timeline")
    expected = {"On this day": ["We adopted Miso"], "June 2026": ["I live in Porto"], "June 2025": ["We adopted Miso"]}
    await wait_until(lambda: get_lines(pane.timeline) == expected)
    assert "Before: “I live in Lisbon”" in get_ui_text(pane.timeline)
    await click_button(find_by_name(pane.timeline, "I live in Porto")[0], "Open in chat")
    await wait_until(lambda: find_visible(window, ChatPane))


async def test_hidden_pane_drops_erased_text_and_role_play_persona_has_a_notice(pane, app, window):
    await click_button(window.rail, "Chat")
    await app.memories.erase_content(phrase="vet")
    assert not any("vet" in line.accessibleName() for line in pane.sections._groups[ProfileSection.WORK].lines.values())
    knight = await app.personas.create_persona(PersonaProfile(name="Knight", role_play=True))
    await window.context.switch_persona(knight.id)
    await click_button(window.rail, "About you")
    assert "role-play" in get_ui_text(pane)
    assert get_lines(pane.sections) == {}
