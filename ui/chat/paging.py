"""Loads a bounded window of messages for the transcript, whatever the length of the history."""

from dataclasses import dataclass

from companion.core.types.messages import Message
from ui.chat.feeds import MessageFeed

PAGE_SIZE = 24
MAX_ROWS = 4 * PAGE_SIZE


@dataclass(frozen=True)
class MessageWindow:
    messages: tuple[Message, ...] = ()
    at_start: bool = True
    at_end: bool = True


async def load_latest(feed: MessageFeed, count: int = PAGE_SIZE) -> MessageWindow:
    messages = await feed.load_page(count)
    return MessageWindow(tuple(messages), len(messages) < count, True)


async def load_around(
    feed: MessageFeed, message: Message, before: int = PAGE_SIZE // 2, after: int = PAGE_SIZE
) -> MessageWindow:
    earlier = await feed.load_page(before, before=message.id)
    later = await feed.load_page(after, after=message.id)
    return MessageWindow((*earlier, message, *later), len(earlier) < before, len(later) < after)


async def load_older(feed: MessageFeed, window: MessageWindow) -> MessageWindow:
    if not await feed.find_first([window.messages[0].id]):
        return await reload_window(feed, window)
    older = await feed.load_page(PAGE_SIZE, before=window.messages[0].id)
    messages = (*older, *window.messages)
    return MessageWindow(messages[:MAX_ROWS], len(older) < PAGE_SIZE, window.at_end and len(messages) <= MAX_ROWS)


async def load_newer(feed: MessageFeed, window: MessageWindow) -> MessageWindow:
    if not await feed.find_first([window.messages[-1].id]):
        return await reload_window(feed, window)
    newer = await feed.load_page(PAGE_SIZE, after=window.messages[-1].id)
    messages = (*window.messages, *newer)
    return MessageWindow(messages[-MAX_ROWS:], window.at_start and len(messages) <= MAX_ROWS, len(newer) < PAGE_SIZE)


async def reload_window(feed: MessageFeed, window: MessageWindow) -> MessageWindow:
    """Reload the range of `window`, picking up added, edited, deleted and restored messages."""
    first = await feed.find_first([message.id for message in window.messages])
    if first is None:
        return await load_latest(feed)
    count = len(window.messages)
    after = min(MAX_ROWS, count + PAGE_SIZE) if window.at_end else count - 1
    return await load_around(feed, first, before=PAGE_SIZE if window.at_start else 0, after=after)
