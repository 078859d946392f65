import asyncio
from datetime import timedelta, timezone

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QLineEdit, QWidget

from companion.core.errors import InputError
from companion.core.events import ChangeTopic, Progress, RowsChanged
from tests.support.polling import wait_until
from tests.ui.driver import (
    click_button,
    find_by_name,
    get_toast_text,
    press_keys,
    show_widget,
    type_text,
    wait_for_dialog,
)
from ui.widgets.buttons import Button
from ui.widgets.dialogs import pick_save_path
from ui.widgets.formatting import format_day, format_duration
from ui.widgets.progress import ProgressWidget
from ui.widgets.reloader import DataReloader


@pytest.mark.parametrize(
    ("days", "expected"),
    [(0, "Today"), (-1, "Yesterday"), (1, "Tomorrow"), (-6, "Thursday"), (-7, "3 Jun"), (-365, "10 Jun 2025")],
)
def test_format_day_uses_relative_names(clock, days, expected):
    assert format_day(clock.now() + timedelta(days=days), clock) == expected


def test_format_day_uses_local_midnight(clock):
    clock.timezone = timezone(timedelta(hours=13))
    assert format_day(clock.now() - timedelta(hours=2), clock) == "Yesterday"


@pytest.mark.parametrize(
    ("minutes", "expected"), [(0, "1 minute"), (59.9, "1 hour"), (540, "9 hours"), (2880, "2 days")]
)
def test_format_duration_rounds(minutes, expected):
    assert format_duration(timedelta(minutes=minutes)) == expected


async def test_reloader_keeps_latest_load_and_defers_while_hidden(context):
    pane, started_loads, finished_loads, release_event = QWidget(), [], [], asyncio.Event()

    async def load_data():
        started_loads.append(number := len(started_loads))
        await release_event.wait()
        finished_loads.append(number)

    reloader = DataReloader(context, pane, load_data, ChangeTopic.MEMORY)
    show_widget(context, pane)
    await wait_until(lambda: started_loads)
    reloader.force_reload()
    release_event.set()
    assert await wait_until(lambda: finished_loads) == [1]
    pane.hide()
    for _ in range(3):
        context.app.events.publish(RowsChanged({ChangeTopic.MEMORY: frozenset({1})}))
        await asyncio.sleep(0.01)
    assert finished_loads == [1]
    pane.show()
    await wait_until(lambda: finished_loads == [1, 2])


async def test_cancel_button_cancels_tracked_task(context):
    progress = show_widget(context, ProgressWidget())
    task = asyncio.ensure_future(asyncio.Event().wait())
    tracker = context.run(progress.track_task(task))
    await asyncio.sleep(0.01)
    await asyncio.to_thread(progress.report_progress, Progress("Downloading", 3 * 2**32, 4 * 2**32))
    await wait_until(lambda: progress.bar.value() == 750)
    await click_button(progress, "Cancel")
    await asyncio.wait([tracker])
    assert task.cancelled()
    assert not progress.isVisible()


async def test_task_is_cancelled_with_owner_and_error_shows_as_plain_text(context):
    owner = QWidget(context.window)
    task = context.run(asyncio.Event().wait(), owner)
    owner.deleteLater()
    await wait_until(task.cancelled)

    async def raise_error():
        raise InputError("<b>That</b> won't do.", "Try another.")

    await context.run(raise_error())
    assert get_toast_text(context) == "<b>That</b> won't do. Try another."


async def test_toast_hides_undo_after_later_step(context, app, robin_id):
    await app.memories.create_memory(robin_id, "Sam keeps bees")
    context.show_toast("Remembered", undo=True)
    assert find_by_name(context.window, "Undo")
    await app.memories.create_memory(robin_id, "Sam keeps hens")
    assert not find_by_name(context.window, "Undo")


async def test_save_dialog_returns_path_with_default_suffix(context, tmp_path):
    pick_task = asyncio.ensure_future(pick_save_path(context.window, "Export", "chat.md"))
    picker = await wait_for_dialog(context.window)
    assert isinstance(picker, QFileDialog)
    field = picker.findChild(QLineEdit, "fileNameEdit")
    field.clear()
    type_text(field, str(tmp_path / "mine"))
    press_keys(field, "Return")
    assert await pick_task == tmp_path / "mine.md"


async def test_focus_ring_appears_only_for_keyboard_focus(context):
    button = show_widget(context, Button("Save"))
    await wait_until(context.window.isActiveWindow)
    unchanged = []
    for reason in (Qt.FocusReason.MouseFocusReason, Qt.FocusReason.TabFocusReason):
        button.clearFocus()
        unfocused_image = button.grab().toImage()
        button.setFocus(reason)
        unchanged.append(button.grab().toImage() == unfocused_image)
    assert unchanged == [True, False]
