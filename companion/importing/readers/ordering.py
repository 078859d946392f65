"""Puts the records of exports that list the newest first into chronological order, in bounded memory."""

from collections.abc import Iterable, Iterator
from datetime import UTC
from itertools import chain, islice, pairwise
from typing import TypeVar

from companion.importing.readers.base import ParsedMessage, ReadContext
from companion.importing.spool import ImportSpool

T = TypeVar("T")
_BLOCK_SIZE = 500
_MIN_DESCENDING_SHARE = 0.9


def reverse_records(records: Iterable[T], context: ReadContext) -> Iterator[T]:
    """Yield `records` in reverse. If reading fails, those read so far are yielded before the error is raised."""
    spool, block = ImportSpool(context.temp_directory), list[T]()

    def iter_reversed() -> Iterator[T]:
        for spooled_block in chain([block], spool.iter_items(reverse=True)):
            yield from reversed(spooled_block)

    try:
        for record in records:
            block.append(record)
            if len(block) == _BLOCK_SIZE:
                spool.append_item(block)
                block.clear()
    except Exception:
        yield from iter_reversed()
        raise
    yield from iter_reversed()


def order_oldest_first(messages: Iterator[ParsedMessage], context: ReadContext) -> Iterator[ParsedMessage]:
    """Reverse `messages` if their first block is in descending order of time."""
    head: list[ParsedMessage] = []
    try:
        head.extend(islice(messages, _BLOCK_SIZE))
    except Exception:
        yield from head
        raise
    times = (message.time if message.time.tzinfo else message.time.replace(tzinfo=UTC) for message in head)
    is_descending = [later < earlier for earlier, later in pairwise(times) if later != earlier]
    if sum(is_descending) > _MIN_DESCENDING_SHARE * len(is_descending):
        yield from reverse_records(chain(head, messages), context)
    else:
        yield from chain(head, messages)
