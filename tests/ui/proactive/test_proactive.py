import sys

import pytest
from PySide6.QtWidgets import QAbstractButton, QSystemTrayIcon, QWidget

from companion.core.types.personas import PersonaProfile
from tests.support.polling import wait_until
from tests.ui.driver import click_button, get_toast_text, get_ui_text
from ui.proactive.tray import TrayController

REMINDER_REQUEST = "Remind me tomorrow at 9 to call <b>Mum</b>"


@pytest.fixture
def notifications(monkeypatch):
    """Fake the system tray, which the offscreen platform lacks, and record its (title, text) notifications."""
    messages = []
    monkeypatch.setattr(QSystemTrayIcon, "isSystemTrayAvailable", lambda: True)
    monkeypatch.setattr(QSystemTrayIcon, "setVisible", lambda *_: None)
    monkeypatch.setattr(QSystemTrayIcon, "showMessage", lambda _, title, text, icon: messages.append((title, text)))
    return messages


async def open_proactive_page(window):
    window.context.show_pane("settings")
    pane = window.stack.currentWidget()
    pages = next(widget for widget in pane.findChildren(QWidget) if widget.accessibleName() == "Pages of settings")
    pages.setCurrentRow([pages.item(row).text() for row in range(pages.count())].index("Speaking first"))
    return pane


async def test_page_enables_pauses_cancels_and_shows_log(window, app, robin_id, run_turn):
    await run_turn(REMINDER_REQUEST)
    pane = await open_proactive_page(window)
    await click_button(pane, "Robin")
    await wait_until(lambda: app.proactive.is_enabled(robin_id))
    await click_button(pane, "Pause for a week")
    await wait_until(lambda: "Paused until" in get_ui_text(pane))
    await click_button(pane, "Resume now")
    await wait_until(lambda: "Paused until" not in get_ui_text(pane))
    await app.run_pending_work()
    await app.run_pending_work()
    await wait_until(lambda: "Silent: nothing to bring up" in get_ui_text(pane) and "2 times" in get_ui_text(pane))
    await click_button(pane, "Cancel: call <b>Mum</b>")
    await wait_until(lambda: "None is waiting" in get_ui_text(pane))
    assert await app.proactive.list_reminders(robin_id) == []


async def test_reminder_shows_in_visible_chat_without_toast(window, app, run_turn, clock):
    await run_turn(REMINDER_REQUEST)
    clock.advance(hours=21)
    await app.run_pending_work()
    await wait_until(lambda: "the reminder that you asked for" in get_ui_text(window))
    assert get_toast_text(window.context) == ""


async def test_reminder_shows_toast_and_badge_over_other_pane(window, app, run_turn, clock):
    await run_turn(REMINDER_REQUEST)
    await click_button(window.rail, "Memory")
    clock.advance(hours=21)
    await app.run_pending_work()
    await wait_until(lambda: "Robin wrote" in get_toast_text(window.context))
    (chat_tab,) = [tab for tab in window.rail.findChildren(QAbstractButton) if tab.text() == "Chat"]
    assert chat_tab.accessibleDescription() == "1 unread message"
    await click_button(window.rail, "Chat")
    assert chat_tab.accessibleDescription() == ""


async def test_reminder_of_other_persona_marks_switcher_until_opened(window, app, run_turn, clock):
    kit = await app.personas.create_persona(PersonaProfile(name="Kit"))
    await run_turn(REMINDER_REQUEST, kit.id)
    clock.advance(hours=21)
    await app.run_pending_work()
    await wait_until(lambda: window.rail.switcher.accessibleDescription() == "1 unread message")
    await window.context.switch_persona(kit.id)
    await wait_until(lambda: window.rail.switcher.accessibleDescription() == "")


@pytest.mark.parametrize(
    ("hide_text", "expected"),
    [
        (False, ("Kit", "Reminder: call ‹b›Mum‹/b›")),
        (True, ("Companion", "You have a new message.")),
    ],
)
async def test_clicking_notification_opens_sender_chat(
    notifications, window, app, run_turn, clock, hide_text, expected
):
    app.settings.update_section("speaking_first", stay_in_tray=True, notify=True, hide_text=hide_text)
    kit = await app.personas.create_persona(PersonaProfile(name="Kit"))
    await run_turn(REMINDER_REQUEST, kit.id)
    window.close()
    await wait_until(lambda: not window.isActiveWindow())
    assert (window.isVisible(), window.quitting.is_set()) == (False, False)
    clock.advance(hours=21)
    await app.run_pending_work()
    assert await wait_until(lambda: notifications) == [expected]
    window.findChild(TrayController).tray.messageClicked.emit()
    await wait_until(lambda: window.context.persona.id == kit.id)
    assert window.isVisible()


async def test_closing_window_quits_without_tray(window, app):
    app.settings.update_section("speaking_first", stay_in_tray=True)
    window.close()
    assert window.quitting.is_set()


async def test_autostart_entry_is_created_and_removed(window, app, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(sys, "executable", "/my apps/100% $afe/python")
    entry = tmp_path / "autostart" / "companion-desktop.desktop"
    app.settings.update_section("speaking_first", start_at_login=True)
    await wait_until(entry.exists)
    assert 'Exec="/my apps/100%% \\\\$afe/python" "-P" "-m" "ui.main"' in entry.read_text()
    app.settings.update_section("speaking_first", start_at_login=False)
    await wait_until(lambda: not entry.exists())
