"""Helpers that read the chat transcript and type into the composer."""

from PySide6.QtCore import QPoint
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtWidgets import QApplication

from tests.support.polling import wait_until
from tests.ui.driver import click_menu_item, press_keys, type_text


def get_texts(pane):
    return [row.text.toPlainText() for row in pane.transcript.rows]


def get_visible_rows(pane):
    viewport = pane.transcript.viewport()
    return [
        row
        for row in pane.transcript.rows
        if viewport.rect().intersects(row.rect().translated(row.mapTo(viewport, QPoint())))
    ]


def send_message(pane, text):
    type_text(pane.composer.field, text)
    press_keys(pane.composer.field, "Return")


async def wait_for_texts(pane, *expected):
    await wait_until(lambda: get_texts(pane) == list(expected), 10)


async def send_and_wait(pane, text):
    """Send `text` and wait for the complete reply."""
    initial_count = len(get_texts(pane))
    send_message(pane, text)
    await wait_until(
        lambda: len(get_texts(pane)) == initial_count + 2 and "why" in pane.transcript.rows[-1].action_map, 20
    )


async def click_context_menu(row, name):
    position = QPoint(5, 5)
    viewport = row.text.viewport()
    QApplication.sendEvent(
        viewport, QContextMenuEvent(QContextMenuEvent.Reason.Mouse, position, viewport.mapToGlobal(position))
    )
    await click_menu_item(name)
