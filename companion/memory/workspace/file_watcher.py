"""File system change notifications for a directory tree."""

import logging
import os
import threading
from collections.abc import Callable, Collection
from pathlib import Path

log = logging.getLogger(__name__)


class DirectoryWatcher:
    """Runs on its own thread, because adding a watch walks the whole tree. `on_change` is called on that thread."""

    def __init__(self, path: Path, excluded_paths: Collection[Path], on_change: Callable[[], object]) -> None:
        self._excluded_paths = excluded_paths
        self._stop_event = threading.Event()
        self._thread = threading.Thread(
            target=self._watch_directory, args=(path, on_change), name="folder-watch", daemon=True
        )
        self._thread.start()

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def stop(self) -> None:
        """Signal the watcher thread and block until it exits."""
        self._stop_event.set()
        self._thread.join()

    def _watch_directory(self, path: Path, on_change: Callable[[], object]) -> None:
        import watchfiles

        def is_relevant(_: object, name: str) -> bool:
            is_hidden = f"{os.sep}." in name.removeprefix(str(path))
            return not is_hidden and not any(map(Path(name).is_relative_to, self._excluded_paths))

        try:
            for _ in watchfiles.watch(
                path, watch_filter=is_relevant, stop_event=self._stop_event, step=200, ignore_permission_denied=True
            ):
                on_change()
        except (OSError, RuntimeError) as error:
            log.info("Directory watch failed with %s; falling back to periodic sync", type(error).__name__)
