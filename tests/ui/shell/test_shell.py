from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QAbstractButton, QAbstractItemView, QApplication, QComboBox, QLineEdit, QPlainTextEdit

from companion.core.events import BackgroundFailure
from tests.support.polling import wait_until
from tests.ui.conftest import dispose_widget
from tests.ui.driver import (
    click_button,
    find_visible,
    get_toast_text,
    get_ui_text,
    press_keys,
    wait_for_dialog,
    wait_for_widget,
)
from ui.chat.pane import ChatPane
from ui.first_run.pane import FirstRunPane
from ui.shell.rail import PANE_TITLES
from ui.shell.shell import PANE_CLASSES
from ui.shell.window import MainWindow


async def test_panes_are_created_lazily_by_click_or_shortcut(window):
    assert not window.findChild(PANE_CLASSES["persona"])
    await click_button(window.rail, "Persona")
    assert isinstance(window.stack.currentWidget(), PANE_CLASSES["persona"])
    await wait_until(window.isActiveWindow)
    for number, cls in enumerate(PANE_CLASSES.values(), 1):
        press_keys(window, f"Ctrl+{number}")
        assert isinstance(window.stack.currentWidget(), cls)


async def test_every_pane_fits_small_window_and_has_accessible_names(window):
    window.resize(800, 600)
    for title in PANE_TITLES.values():
        await click_button(window.rail, title)
        pane = window.stack.currentWidget()
        await wait_until(lambda: not window.context._tasks)
        assert pane.minimumSizeHint().boundedTo(pane.size()) == pane.minimumSizeHint(), title
        fields = [
            field
            for cls in (QLineEdit, QPlainTextEdit, QComboBox, QAbstractItemView)
            for field in find_visible(pane, cls)
        ]
        fields += [button for button in find_visible(pane, QAbstractButton) if not button.text()]
        tab_stops = [
            field for field in fields if field.focusPolicy() & Qt.FocusPolicy.TabFocus and not field.focusProxy()
        ]
        assert [field for field in tab_stops if not field.accessibleName()] == [], title


async def test_undo_and_redo_show_step_name(window, app, robin_id):
    await app.memories.create_memory(robin_id, "Sam keeps bees")
    await click_button(window.rail, "Tiers")
    await wait_until(window.isActiveWindow)
    assert window.edit_menu.actions()[0].iconText() == "Undo New memory"
    press_keys(window, "Ctrl+Z")
    await wait_until(lambda: get_toast_text(window.context) == "Undone: New memory")
    assert await app.memories.list_live_memories(robin_id) == []
    press_keys(window, "Ctrl+Shift+Z")
    await wait_until(lambda: app.memories.list_live_memories(robin_id))


async def test_deleting_last_persona_shows_first_run_until_undone(window, app, robin_id):
    await app.personas.delete_persona(robin_id)
    await wait_until(lambda: find_visible(window, FirstRunPane))
    assert not window.rail.isVisible()
    await app.undo()
    await wait_until(lambda: find_visible(window, ChatPane))
    assert window.rail.isVisible()


async def test_dropped_file_opens_import_dialog(window, tmp_path):
    (path := tmp_path / "notes.txt").write_text("The kingfisher came back to the weir.")
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(path)])
    assert not window.findChild(ChatPane).composer.field.canInsertFromMimeData(data)
    for cls in (QDragEnterEvent, QDropEvent):
        event_args = Qt.DropAction.CopyAction, data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
        QApplication.sendEvent(window, cls(QPointF(300, 300), *event_args))
    assert "Import" in (await wait_for_dialog(window)).windowTitle()


async def test_errors_show_toast_and_window_stays_usable(window, app, caplog):
    app.events.publish(BackgroundFailure("The disk is full."))
    assert get_toast_text(window.context) == "The disk is full."

    async def raise_error():
        raise KeyError("private words")

    await window.context.run(raise_error())
    assert get_toast_text(window.context).startswith("Something went wrong")
    assert caplog.records[-1].exc_info[0] is KeyError
    await click_button(window.rail, "Persona")
    assert find_visible(window, PANE_CLASSES["persona"])


async def test_chat_links_to_settings_without_model(window, app, services, monkeypatch):
    monkeypatch.setattr(services.models, "_make_model", None)
    app.settings.update_section("user", name="Samuel")
    assert "Robin needs a model" in get_ui_text(window)
    await click_button(window, "Choose a model")
    assert find_visible(window, PANE_CLASSES["settings"])


async def test_shortcuts_dialog_lists_shortcuts(window):
    await wait_until(window.isActiveWindow)
    press_keys(await wait_for_widget(window, "Message"), "Ctrl+/")
    assert "Ctrl+R\nRegenerate the last reply" in get_ui_text(await wait_for_dialog(window))


async def test_window_geometry_persists(window, app):
    window.setGeometry(12, 40, 770, 610)
    window.close()
    assert window.quitting.is_set()
    new_window = MainWindow(app.paths)
    assert new_window.geometry() == window.geometry()
    dispose_widget(new_window)


async def test_composer_has_focus_after_first_run(open_window):
    window = await open_window()
    await wait_until(window.isActiveWindow)
    for button in ("Continue", "Continue", "Set up later"):
        await click_button(window, button)
    await wait_until(lambda: not window.findChild(FirstRunPane) and find_visible(window, ChatPane))
    assert QApplication.focusWidget() is window.findChild(ChatPane).composer.field
