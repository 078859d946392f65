"""Logging that records where a failure occurred but never user text."""

import logging
import traceback
from logging.handlers import RotatingFileHandler

from companion.core.paths import AppPaths


class _RedactingFormatter(logging.Formatter):
    """Logs only the type and location of exceptions and third-party records, which may quote chats or keys."""

    def format(self, record: logging.LogRecord) -> str:
        is_app_record = record.name.startswith(("companion.", "ui."))
        message = record.getMessage() if is_app_record else f"{record.filename}:{record.lineno}"
        lines = [f"{self.formatTime(record)} {record.levelname} {record.name}: {message}\n"]
        error = record.exc_info[1] if record.exc_info else None
        seen_ids = set()
        while error and id(error) not in seen_ids:
            seen_ids.add(id(error))
            lines += [f"{type(error).__name__}\n", *traceback.format_tb(error.__traceback__)]
            error = error.__cause__ or error.__context__
        return "".join(lines).rstrip()


def start_logging(paths: AppPaths) -> None:
    log_path, *rotated_paths = paths.log_files
    handler = RotatingFileHandler(
        log_path, maxBytes=1_000_000, backupCount=len(rotated_paths), encoding="utf-8", delay=True
    )
    handler.setFormatter(_RedactingFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    # A failure to write the log must not raise in the code that is logging.
    logging.raiseExceptions = False
