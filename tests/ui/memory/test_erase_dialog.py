from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QMainWindow

from companion.core.types.erasure import ErasureProgress
from tests.support.memories import insert_memory, insert_message, list_redacted_texts, load_memories
from tests.support.polling import wait_until
from tests.ui.driver import click_button, get_toast_text, get_ui_text, type_text, wait_for_widget
from ui.memory.delete_dialogs import confirm_erase
from ui.memory.erase_progress import show_erasure_progress


def list_rows(view):
    indices = map(view.model().index, range(view.model().rowCount()))
    return [(index.data().split("\n")[1], index.data(Qt.CheckStateRole) is Qt.Checked) for index in indices]


async def test_rows_are_toggled_by_mouse_and_keyboard(context, app_db, robin_id):
    await insert_memory(app_db, robin_id, "I have a cat called Miso and I owe Zorbo money")
    for text in ("Zorbo rang", "The Zorbos came"):
        await insert_message(app_db, robin_id, text)
    context.run(confirm_erase(context))
    field = await wait_for_widget(context.window, "Words to erase")
    dialog = field.window()
    type_text(field, "zorbo")
    view = await wait_for_widget(dialog, "What will be erased")
    await wait_until(dialog.action_button.isEnabled)
    assert list_rows(view) == [
        ("I owe Zorbo money", True),
        ("I have a cat called Miso and I owe Zorbo money", True),
        ("Zorbo rang", True),
        ("I have a cat called Miso", False),
        ("The Zorbos came", False),
    ]
    rect = await wait_until(lambda: view.visualRect(view.model().index(2)))
    QTest.mouseClick(view.viewport(), Qt.LeftButton, pos=QPoint(rect.left() + 12, rect.center().y()))
    view.setCurrentIndex(view.model().index(4))
    QTest.keyClick(view, Qt.Key_Space)
    await wait_until(dialog.action_button.isEnabled)
    assert [is_checked for _, is_checked in list_rows(view)] == [True, True, False, False, True]
    await click_button(dialog, "Erase")
    await wait_until(lambda: get_toast_text(context) == "Erased for good")
    assert await list_redacted_texts(app_db) == ["Zorbo rang"]
    assert [memory.text for memory in (await load_memories(app_db)).values()] == ["I have a cat called Miso"]


async def test_status_bar_shows_backup_progress(context, app, qtbot):
    window = QMainWindow()
    qtbot.addWidget(window)
    show_erasure_progress(context, window)
    window.show()
    assert not window.statusBar().isVisible()
    app.events.publish(ErasureProgress(3, 10))
    assert "3 of 10 done" in get_ui_text(window)
    app.events.publish(ErasureProgress(10, 10))
    assert not window.statusBar().isVisible()
