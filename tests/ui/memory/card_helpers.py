"""Test helpers that read and click the cards of a list."""

from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from tests.support.polling import wait_until


def get_titles(cards):
    return [entry.title for entry in cards.entries]


async def wait_for_titles(cards, *expected):
    """Wait until the titles in `cards` equal `expected`, in order."""
    try:
        await wait_until(lambda: get_titles(cards) == list(expected), 10)
    finally:
        assert get_titles(cards) == list(expected)


async def locate_card(cards, title):
    await wait_until(lambda: title in get_titles(cards), 10)
    item = cards.item(get_titles(cards).index(title))
    cards.scrollToItem(item)
    return cards.visualItemRect(item).bottomLeft() + QPoint(60, -30)


async def click_card(cards, title, modifier=Qt.KeyboardModifier.NoModifier):
    QTest.mouseClick(cards.viewport(), Qt.MouseButton.LeftButton, modifier, await locate_card(cards, title))


def get_card_detail(cards, title):
    return next((entry.detail for entry in cards.entries if entry.title == title), "")
