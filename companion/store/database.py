"""Asynchronous database access: reads run on a thread pool, and writes on a single thread."""

import asyncio
import sqlite3
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Concatenate, ParamSpec, Self, TypeVar

from sqlalchemy.exc import IntegrityError

from companion.core.clock import Clock
from companion.core.errors import InputError
from companion.core.events import EventBus, UndoChanged
from companion.core.i18n import tr
from companion.store import schema
from companion.store.engine import get_raw_connection, open_engine, translate_sqlite_errors
from companion.store.hooks import Hook, HookDispatcher
from companion.store.transaction import Snapshot, Transaction
from companion.store.undo import UndoJournal, UndoStep

P = ParamSpec("P")
T = TypeVar("T")
READER_THREADS = 3


class Database:
    """A write that has started always finishes and publishes its events, even if its caller is cancelled."""

    def __init__(self, path: Path | None, clock: Clock, events: EventBus) -> None:
        self.backup_lock = asyncio.Lock()
        """Serializes creating, restoring and erasing from backups."""
        self.hooks: list[Hook] = []
        self._path = path
        self._closed = False
        self._clock = clock
        self._events = events
        self._loop = asyncio.get_running_loop()
        self._engine = open_engine(path)
        self._writer = ThreadPoolExecutor(1, "store-writer")
        self._readers = ThreadPoolExecutor(READER_THREADS, "store-reader")

    @classmethod
    async def open(cls, path: Path | None, clock: Clock, events: EventBus) -> Self:
        database = cls(path, clock, events)
        try:
            await database._run_on_writer(database._connect)
        except BaseException:
            database._engine.dispose()
            raise
        return database

    async def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        await asyncio.to_thread(self._readers.shutdown, cancel_futures=True)
        await self._run_on_writer(self._connection.close)
        await self._run_on_writer(self._engine.dispose)
        self._writer.shutdown()

    async def read(self, query: Callable[Concatenate[Snapshot, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        def run_query() -> T:
            with self._engine.connect() as connection, Snapshot(connection, self._clock.now()) as snapshot:
                return query(snapshot, *args, **kwargs)

        return await self._run_on(self._readers, run_query)

    async def write(self, change: Callable[Concatenate[Transaction, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `change` in one transaction that is not recorded for undo."""
        return await self._run_on_writer(lambda: self._run_transaction(lambda tx: change(tx, *args, **kwargs)))

    async def write_undoable(
        self, name: str, change: Callable[Concatenate[Transaction, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `change` in one undoable transaction. The menu shows `name` after "Undo"."""

        def run_change() -> T:
            step = UndoStep(name)
            result = self._run_transaction(lambda tx: change(tx, *args, **kwargs), step)
            if step.edits:
                self._journal.undo_stack.append(step)
                self._journal.redo_stack.clear()
                self._publish_event(self._journal.state)
            return result

        return await self._run_on_writer(run_change)

    @property
    def undo_state(self) -> UndoChanged:
        return self._journal.state

    async def undo(self) -> None:
        await self._run_on_writer(self._revert_last_step, self._journal.undo_stack, self._journal.redo_stack)

    async def redo(self) -> None:
        await self._run_on_writer(self._revert_last_step, self._journal.redo_stack, self._journal.undo_stack)

    async def list_undo_texts(self) -> list[str]:
        return await self._run_on_writer(self._journal.list_texts)

    async def clear_undo_history(self) -> None:
        def clear_stacks() -> None:
            self._journal.undo_stack.clear()
            self._journal.redo_stack.clear()
            self._publish_event(self._journal.state)

        await self._run_on_writer(clear_stacks)

    async def register_hooks(self, hooks: Sequence[Hook]) -> None:
        self.hooks += hooks
        await self._run_on_writer(self._hook_dispatcher.add_hooks, hooks)

    async def run_outside_transaction(self, operation: Callable[[sqlite3.Connection], T]) -> T:
        """Run `operation` (e.g. a checkpoint) on the writer's connection with no transaction open."""
        return await self._run_on_writer(lambda: operation(get_raw_connection(self._connection)))

    async def _run_on_writer(self, operation: Callable[..., T], *args: object) -> T:
        return await self._run_on(self._writer, partial(operation, *args))

    async def _run_on(self, executor: ThreadPoolExecutor, operation: Callable[[], T]) -> T:
        with translate_sqlite_errors(self._path):
            return await asyncio.wrap_future(executor.submit(operation))

    def _connect(self) -> None:
        self._connection = self._engine.connect()
        try:
            schema.upgrade_schema(self._connection)
        except BaseException:
            self._connection.close()
            raise
        self._hook_dispatcher = HookDispatcher(get_raw_connection(self._connection))
        self._journal = UndoJournal(get_raw_connection(self._connection))

    def _run_transaction(self, change: Callable[[Transaction], T], step: UndoStep | None = None) -> T:
        try:
            with self._connection.begin(), Transaction(self._connection, self._clock.now()) as tx:
                if step:
                    self._journal.start_recording(step)
                result = change(tx)
                changed = self._hook_dispatcher.run_hooks(tx)
                self._journal.stop_recording()
        except BaseException:
            # A commit that fails on a deferred constraint leaves SQLite's transaction open.
            get_raw_connection(self._connection).rollback()
            raise
        for event in (*tx.events, *([changed] if changed.ids else [])):
            self._publish_event(event)
        return result

    def _revert_last_step(self, source: deque[UndoStep], target: deque[UndoStep]) -> None:
        if not source:
            return
        step = source[-1]
        inverse = UndoStep(step.name)
        try:
            self._run_transaction(lambda _: self._journal.revert_step(step), inverse)
        except (IntegrityError, sqlite3.IntegrityError) as error:
            source.pop()
            raise InputError(tr("That can't be taken back any more: something that it needs is gone.")) from error
        else:
            source.pop()
            target.append(inverse)
        finally:
            self._publish_event(self._journal.state)

    def _publish_event(self, event: object) -> None:
        self._loop.call_soon_threadsafe(self._events.publish, event)
