"""The erasures that some backups still lack. They are stored as ids and hashes, outside the database."""

import hashlib
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from companion.core.errors import StorageError
from companion.core.files import replace_atomically, translate_write_errors
from companion.core.i18n import tr
from companion.memory.suppression.tombstones import Tombstone

ItemHash = tuple[str, int, str]
"""An item's table, row id and text hash. The id alone may denote another row in a backup."""


class ErasureJob(BaseModel):
    salt: str = Field(default_factory=lambda: secrets.token_hex(16))
    """Also identifies the job."""
    phrase_variants: list[tuple[list[str], bool]] = []
    """The phrase's `PhraseVariant` values with hashed words. Only a database that has the words can resolve them."""
    erased_items: set[ItemHash] = set()
    kept_items: set[ItemHash] = set()
    message_hashes: set[str] = set()
    """Messages that are erased under any id, since an earlier import may have stored them too."""
    tombstones: list[Tombstone] = []
    personas: dict[int, float] = {}
    """The creation time by id of each persona to purge."""
    has_match: bool = False
    """False until the text is found. While it is False, a backup is searched before it is modified."""
    finished_backups: set[str] = set()

    def hash_text(self, text: str) -> str:
        return hashlib.blake2b(text.encode(), digest_size=12, salt=bytes.fromhex(self.salt)).hexdigest()


_JOB_LIST = TypeAdapter(list[ErasureJob])


class JobFile:
    """Blocking and thread-safe. The file exists only while it has a job."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()

    def read_jobs(self) -> list[ErasureJob]:
        try:
            return _JOB_LIST.validate_json(self._path.read_bytes())
        except FileNotFoundError:
            return []
        except OSError as error:
            message = tr("{path} can't be read: {cause}.").format(path=self._path, cause=error.strerror)
            raise StorageError(message) from error
        except ValidationError as error:
            self._path.unlink(missing_ok=True)
            raise StorageError(
                tr("The record of an unfinished erasure was damaged, so your backups may still hold its words."),
                tr("Erase them again."),
            ) from error

    def add_job(self, job: ErasureJob) -> None:
        with self._edit_jobs() as jobs:
            jobs[job.salt] = job

    def remove_job(self, job: ErasureJob) -> None:
        with self._edit_jobs() as jobs:
            jobs.pop(job.salt, None)

    @contextmanager
    def _edit_jobs(self) -> Iterator[dict[str, ErasureJob]]:
        with self._lock:
            jobs = {job.salt: job for job in self.read_jobs()}
            yield jobs
            if jobs:
                with replace_atomically(self._path) as temp_path:
                    temp_path.write_bytes(_JOB_LIST.dump_json(list(jobs.values())))
            else:
                with translate_write_errors(self._path):
                    self._path.unlink(missing_ok=True)
