"""Tests of startup, some of which run the real entry point in a subprocess."""

import asyncio
import os
import subprocess
import sys

import pytest
from PySide6.QtCore import QPoint
from PySide6.QtTest import QTest
from shiboken6 import isValid

from companion.core.paths import AppPaths
from tests.support.polling import wait_until
from tests.ui.conftest import dispose_widget
from tests.ui.driver import click_button, get_ui_text
from ui.shell import launch
from ui.shell.shell import WindowController
from ui.shell.window import MainWindow


def run_python(paths, code, *arguments):
    environment = os.environ | {"COMPANION_HOME": str(paths.data)}
    return subprocess.run([sys.executable, "-c", code, *arguments], env=environment, timeout=120, capture_output=True)


@pytest.fixture
def main_window(runner, app_paths):
    window = MainWindow(app_paths)
    yield window
    dispose_widget(window)


def test_cli_does_not_import_qt(app_paths):
    code = "import sys, ui.main; assert ui.main.main() == 0; assert 'PySide6' not in sys.modules"
    assert run_python(app_paths, code, "memories").returncode == 0


def test_no_slow_imports_before_first_paint(app_paths):
    code = "import sys, ui.shell.launch; print(*{'pydantic', 'sqlalchemy', 'numpy', 'markdown_it'} & set(sys.modules))"
    assert run_python(app_paths, f"{code}; print('none')").stdout.split() == [b"none"]


def test_no_slow_imports_before_chat_preview(app_paths):
    code = "import sys, ui.shell.launch, ui.chat.preview, companion.runtime.preview"
    print_modules = "print(*{'pydantic', 'sqlalchemy', 'numpy'} & set(sys.modules))"
    assert run_python(app_paths, f"{code}; {print_modules}; print('none')").stdout.split() == [b"none"]


async def test_preview_shows_messages_and_accepts_input_during_startup(main_window, app, run_turn, model):
    reply = "How was <b>Lisbon</b>? " + "Tell me all about it. " * 12 + "Please."
    model.replies.append(reply)
    await run_turn("I'm back.")
    main_window.show()
    main_window.activateWindow()
    preview = await launch._show_preview(app.paths, main_window)
    assert main_window.windowTitle() == "Robin – Companion"
    assert [row.text.toPlainText() for row in preview.messages.rows] == ["I'm back.", reply]
    geometries = [(row.text.mapTo(main_window, QPoint()), row.text.size()) for row in preview.messages.rows]
    QTest.keyClicks(main_window.focusWidget(), "Sunny\r")

    controller = WindowController(app, main_window)
    await controller.open(preview)
    pane = main_window.stack.currentWidget()
    await wait_until(lambda: not isValid(preview))
    assert [(row.text.mapTo(main_window, QPoint()), row.text.size()) for row in pane.transcript.rows] == geometries
    QTest.keyClicks(main_window.focusWidget(), " and warm")
    assert pane.composer.field.toPlainText() == "Sunny and warm"
    await controller.close()


async def test_second_launch_raises_first_window(main_window, app_paths):
    launch.start_instance_server(app_paths, main_window)
    result = await asyncio.to_thread(run_python, app_paths, "import sys, ui.main; sys.exit(ui.main.main())")
    assert result.returncode == 0
    await wait_until(main_window.isVisible)


async def test_startup_failure_is_shown_and_can_be_retried(main_window, app_paths, monkeypatch):
    monkeypatch.setattr(launch, "start_logging", lambda _: None)
    app_paths.settings.write_text("{")
    main_window.show()
    open_task = asyncio.ensure_future(launch._open_app(app_paths, main_window))
    await wait_until(lambda: "The settings in" in get_ui_text(main_window))
    app_paths.settings.unlink()
    await click_button(main_window, "Try again")
    app = await open_task
    assert app.paths == app_paths
    await app.close()


async def test_data_directory_creation_failure_is_shown(main_window, tmp_path):
    (tmp_path / "file").touch()
    main_window.show()
    open_task = asyncio.ensure_future(
        launch._open_app(AppPaths.from_directory(tmp_path / "file" / "home"), main_window)
    )
    await wait_until(lambda: str(tmp_path / "file") in get_ui_text(main_window))
    await click_button(main_window, "Quit")
    assert await open_task is None
