import asyncio
import json

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QColor, QDesktopServices, QImage
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QPlainTextEdit

from tests.support.polling import wait_until
from tests.ui.chat.helpers import click_context_menu, get_texts, get_visible_rows, send_message, wait_for_texts
from tests.ui.driver import click_button, get_ui_text, press_keys, type_text, wait_for_dialog, wait_for_widget
from ui.chat.message_text import MAX_RENDERED_CHARS
from ui.chat.paging import MAX_ROWS


def make_texts(count):
    return [f"Message {number}" for number in range(count)]


def get_row_y(row, pane):
    return row.text.mapTo(pane, QPoint()).y()


async def test_scrolling_reaches_both_ends_with_bounded_row_count(chat_pane, add_messages):
    await add_messages(make_texts(200))
    await wait_until(lambda: get_texts(chat_pane)[-1:] == ["Message 199"])
    bar, seen_texts = chat_pane.transcript.verticalScrollBar(), set()
    for step, last in ((-1, "Message 0"), (1, "Message 199")):
        while last not in (visible_texts := [row.message.text for row in get_visible_rows(chat_pane)]):
            seen_texts.update(visible_texts)
            bar.setValue(bar.value() + step * bar.pageStep())
            await asyncio.sleep(0.01)
            indices = [int(text.split()[1]) for text in get_texts(chat_pane)]
            assert indices == list(range(indices[0], indices[0] + len(indices)))
            assert len(indices) <= MAX_ROWS
    assert seen_texts | set(visible_texts) == set(make_texts(200))


async def test_loading_older_messages_keeps_scroll_position(chat_pane, add_messages):
    await add_messages(make_texts(100))
    await wait_until(lambda: get_texts(chat_pane)[-1:] == ["Message 99"])
    chat_pane.transcript.verticalScrollBar().setValue(0)
    first = chat_pane.transcript.rows[0]
    initial_y = get_row_y(first, chat_pane)
    await wait_until(lambda: chat_pane.transcript.rows[0] is not first)
    assert get_row_y(first, chat_pane) == initial_y


async def test_auto_scroll_applies_only_at_bottom(chat_pane, add_messages, model):
    await add_messages(make_texts(40))
    second, third = asyncio.Event(), asyncio.Event()
    model.replies.append(["One", second, "\n\nTwo" * 5, third, "\n\nThree" * 5])
    send_message(chat_pane, "Count")
    await wait_until(lambda: get_texts(chat_pane)[-1:] == ["One"])
    second.set()
    await wait_until(lambda: get_texts(chat_pane)[-1].count("Two") == 5)
    bar = chat_pane.transcript.verticalScrollBar()
    assert bar.value() == bar.maximum() > 0
    press_keys(chat_pane.composer.field, "PgUp")
    anchor_row = get_visible_rows(chat_pane)[1]
    initial_y = get_row_y(anchor_row, chat_pane)
    third.set()
    await wait_until(lambda: "why" in chat_pane.transcript.rows[-1].action_map)
    assert get_row_y(anchor_row, chat_pane) == initial_y
    await click_button(chat_pane, "Go to the latest message")
    await wait_until(lambda: bar.value() == bar.maximum())


async def test_day_heading_appears_once_per_day(chat_pane, add_messages, clock):
    await add_messages(["Old", "Older reply"])
    clock.advance(days=1)
    await add_messages(["New", "New reply"])
    await wait_until(lambda: [row.day_heading for row in chat_pane.transcript.rows] == ["Yesterday", "", "Today", ""])


async def test_text_selection_and_code_blocks_can_be_copied(chat_pane, add_messages):
    await add_messages(["Marmalade is nice.\n\n```python\nif a < b:\n    print(a)\n```"])
    [row] = await wait_until(lambda: chat_pane.transcript.rows)
    QTest.mouseDClick(row.text.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(20, 8))
    press_keys(row.text, "Ctrl+C")
    assert QApplication.clipboard().text() == "Marmalade"
    await click_context_menu(row, "Copy the code “if a < b: print(a)”")
    assert QApplication.clipboard().text() == "if a < b:\n    print(a)\n"


async def test_html_and_images_load_no_resources(chat_pane, add_messages, tmp_path):
    image = QImage(80, 80, QImage.Format.Format_RGB32)
    image.fill(QColor("lime"))
    image.save(str(path := tmp_path / "lime.png"))
    tag = f'<img src="{path}"><b>bold</b>'
    await add_messages([tag, f"![a]({path.as_uri()}) ![b]({path}) [c]({path.as_uri()}) [d](javascript:alert(1))"])
    await wait_until(lambda: len(get_texts(chat_pane)) == 2)
    assert get_texts(chat_pane)[0] == tag
    for row in chat_pane.transcript.rows:
        assert "<img" not in row.text.toHtml()
        assert "<a " not in row.text.toHtml()
    screenshot = chat_pane.grab().toImage().convertToFormat(QImage.Format.Format_RGB32)
    assert bytes(image.constBits()[:40]) not in bytes(screenshot.constBits())


@pytest.mark.parametrize("text", ["![A cat](https://example.org/cat)", "https://example.org/cat"])
async def test_url_opens_only_on_click(chat_pane, add_messages, monkeypatch, text):
    opened_urls = []
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: opened_urls.append(url.toString()))
    await add_messages([text])
    [row] = await wait_until(lambda: chat_pane.transcript.rows)
    assert "<img" not in row.text.toHtml()
    assert opened_urls == []
    QTest.mouseClick(row.text.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(10, 8))
    assert opened_urls == ["https://example.org/cat"]


async def test_long_message_is_truncated_and_opens_in_dialog(chat_pane, add_messages):
    await add_messages([long_text := "word " * MAX_RENDERED_CHARS + "end"])
    await click_button(chat_pane, "Show all")
    assert len((await wait_until(lambda: get_texts(chat_pane)))[0]) <= MAX_RENDERED_CHARS + 1
    assert (await wait_for_dialog(chat_pane)).findChild(QPlainTextEdit).toPlainText() == long_text


async def test_search_jumps_to_old_message(chat_pane, add_messages):
    await add_messages([*make_texts(30), "We saw a kingfisher by the weir.", *make_texts(151)])
    press_keys(chat_pane.composer.field, "Ctrl+F")
    field = await wait_for_widget(chat_pane, "Search the chat")
    type_text(field, "kingfisher")
    await wait_until(chat_pane.search.results.count)
    press_keys(field, "Return")
    [match_row] = await wait_until(
        lambda: [row for row in get_visible_rows(chat_pane) if "kingfisher" in row.message.text]
    )
    assert [highlight.cursor.selectedText() for highlight in match_row.text.extraSelections()] == ["kingfisher"]
    press_keys(field, "Esc")
    send_message(chat_pane, "Back to now")
    await wait_until(
        lambda: [row.message.text for row in get_visible_rows(chat_pane)][-2:] == ["Back to now", "I see."]
    )


async def test_imported_chat_is_read_only(chat_pane, window, app, robin_id, tmp_path):
    lines = [("Sam", "The kingfisher came back."), ("Ana", "Lucky you!")]
    (path := tmp_path / "old.jsonl").write_text(
        "\n".join(
            json.dumps({"speaker": speaker, "time": "2020-05-01T10:00:00Z", "text": text}) for speaker, text in lines
        )
    )
    await app.imports.import_files([path], robin_id, me="Sam")
    hits = await app.search.search_messages(robin_id, "kingfisher")
    window.context.show_message(hits[0].message_ids[0])
    await wait_for_texts(chat_pane, "The kingfisher came back.", "Lucky you!")
    assert "Ana" in get_ui_text(chat_pane.transcript)
    assert not chat_pane.composer.isVisible()
    assert list(chat_pane.transcript.rows[1].action_map) == ["copy", "speak", "erase"]
    await click_button(chat_pane, "Back to the chat")
    await wait_for_texts(chat_pane)
    assert chat_pane.composer.isVisible()


async def test_viewing_saved_message_keeps_off_the_record_chat(chat_pane, window, add_messages):
    [message_id] = await add_messages(["Said on the record."])
    await click_button(chat_pane, "Off the record")
    await wait_until(lambda: "Nothing said here is saved" in get_ui_text(chat_pane) and chat_pane.composer.isEnabled())
    send_message(chat_pane, "Psst")
    await wait_for_texts(chat_pane, "Psst", "I see.")
    window.context.show_message(message_id)
    await wait_for_texts(chat_pane, "Said on the record.")
    await click_button(chat_pane, "Back to the chat")
    await wait_for_texts(chat_pane, "Psst", "I see.")
