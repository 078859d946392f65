"""Resumable file downloads from Hugging Face."""

import asyncio
import hashlib
import os
import re
import shutil
import time
import tomllib
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import cache
from importlib.resources import files as get_package_files
from pathlib import Path
from typing import TYPE_CHECKING

from companion.core.errors import ModelError, ModelErrorKind, StorageError
from companion.core.events import Progress, ProgressCallback
from companion.core.files import RANDOM_NAME_PATTERN
from companion.core.i18n import format_size, tr
from companion.providers.addresses import get_host, is_loopback

if TYPE_CHECKING:
    import httpx2

TIMEOUT_SECONDS = 60
RETRY_DELAYS_SECONDS = (1, 3)
PROGRESS_INTERVAL_SECONDS = 0.1


@dataclass(frozen=True)
class _RemoteFile:
    url: str
    path: Path
    size: int
    etag: str

    @property
    def partial_path(self) -> Path:
        """Path of the incomplete file. It includes a hash of `etag`, so that two versions are never combined."""
        return self.path.with_name(f"{self.path.name}.{hashlib.sha256(self.etag.encode()).hexdigest()[:12]}.part")

    @property
    def bytes_received(self) -> int:
        return self.partial_path.stat().st_size if self.partial_path.exists() else 0


def get_repo_directory(repo: str, models_root: Path) -> Path:
    return models_root / repo.replace("/", "--")


def find_downloaded(repo: str, filenames: Sequence[str], models_root: Path) -> Path | None:
    directory = get_repo_directory(repo, models_root)
    return directory if all((directory / name).is_file() for name in filenames) else None


def delete_downloaded(repo: str, filenames: Sequence[str], models_root: Path) -> None:
    """Delete `filenames` with their partial files, and the directory of `repo` if it is then empty. Blocking."""
    directory = get_repo_directory(repo, models_root)
    for path in (directory / name for name in filenames):
        own_name = re.compile(rf"{re.escape(path.name)}(\.([0-9a-f]{{12}}|{RANDOM_NAME_PATTERN})\.part)?")
        try:
            for sibling in list(path.parent.glob("*")):
                if own_name.fullmatch(sibling.name):
                    sibling.unlink(missing_ok=True)
        except OSError as error:
            message = tr("{path} can't be removed: {cause}.").format(path=path, cause=error.strerror or error)
            raise StorageError(message) from error
    with suppress(OSError):
        directory.rmdir()


async def download_files(
    repo: str,
    filenames: Sequence[str],
    models_root: Path,
    on_progress: ProgressCallback | None = None,
    title: str = "",
) -> Path:
    """Return the directory of `repo`. Progress is in bytes, and a cancelled download can be resumed.

    Raises ModelError: BUSY if a temporary HTTP error outlasts the retries, REFUSED on any other error status, and
    UNREACHABLE on a connection failure.
    """
    if directory := find_downloaded(repo, filenames, models_root):
        return directory
    for delay in RETRY_DELAYS_SECONDS:
        try:
            return await _download_once(repo, filenames, models_root, on_progress, title)
        except ModelError as error:
            if error.error_kind is not ModelErrorKind.BUSY:
                raise
        await asyncio.sleep(delay)
    return await _download_once(repo, filenames, models_root, on_progress, title)


async def is_file_refused(repo: str, filename: str) -> bool:
    """Return whether the hub permanently refuses the file. An outage is not a refusal."""
    client = await asyncio.to_thread(_create_client)
    import httpx2

    async with client:
        try:
            await _fetch_metadata(client, repo, filename, Path())
        except (httpx2.HTTPError, ModelError) as error:
            return isinstance(error, httpx2.HTTPStatusError) and not _is_temporary(error.response.status_code)
    return False


def get_revision(repo: str) -> str:
    return _load_revisions().get(repo, "main")


@cache
def _load_revisions() -> dict[str, str]:
    return tomllib.loads((get_package_files("resources") / "model_revisions.toml").read_text("utf-8"))


async def _download_once(
    repo: str, filenames: Sequence[str], models_root: Path, on_progress: ProgressCallback | None, title: str
) -> Path:
    directory, title = get_repo_directory(repo, models_root), title or repo.rpartition("/")[2]
    client = await asyncio.to_thread(_create_client)
    import httpx2
    from filelock import AsyncFileLock

    try:
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(client)
            await asyncio.to_thread(models_root.mkdir, parents=True, exist_ok=True)
            await stack.enter_async_context(AsyncFileLock(f"{directory}.lock", run_in_executor=False))
            files = [
                await _fetch_metadata(client, repo, name, directory)
                for name in filenames
                if not (directory / name).is_file()
            ]
            _check_disk_space(models_root, sum(file.size - file.bytes_received for file in files))
            label = tr("Downloading {name}").format(name=title)
            total, completed_bytes = sum(file.size for file in files), 0

            def report_progress(bytes_received: int) -> None:
                if on_progress:
                    on_progress(Progress(label, completed_bytes + bytes_received, total))

            for file in files:
                await _download_file(client, file, report_progress)
                await asyncio.to_thread(_verify_and_rename, file)
                completed_bytes += file.size
    except httpx2.HTTPStatusError as error:
        raise _make_status_error(title, error.response.status_code) from error
    except httpx2.HTTPError as error:
        raise _make_connection_error() from error
    except OSError as error:
        message = tr("{path} can't be written: {cause}.").format(path=directory, cause=error.strerror or error)
        raise StorageError(message) from error
    return directory


def _get_hub_url() -> str:
    return os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")


def _create_client() -> "httpx2.AsyncClient":
    import filelock  # noqa: F401  Imported here, off the event loop.
    import httpx2

    return httpx2.AsyncClient(
        follow_redirects=True,
        timeout=httpx2.Timeout(float(os.environ.get("HF_HUB_DOWNLOAD_TIMEOUT", TIMEOUT_SECONDS)), connect=15),
        headers={"Accept-Encoding": "identity"},
        trust_env=not is_loopback(_get_hub_url()),
    )


async def _fetch_metadata(client: "httpx2.AsyncClient", repo: str, filename: str, directory: Path) -> _RemoteFile:
    # A mirror, or a repository whose history was squashed, lacks the pinned commit.
    for revision in dict.fromkeys((get_revision(repo), "main")):
        url = f"{_get_hub_url()}/{repo}/resolve/{revision}/{filename}"
        response = await client.head(url)
        if response.status_code != 404:
            break
    response.raise_for_status()
    # For a large file, the size and SHA-256 are in the headers of the hub's redirect response.
    headers = {name: value for hop in (*response.history, response) for name, value in hop.headers.items()}
    size = headers.get("x-linked-size") or response.headers.get("content-length", "")
    if not size.isdecimal():
        raise _make_connection_error()
    return _RemoteFile(
        url, directory / filename, int(size), headers.get("x-linked-etag", headers.get("etag", "")).strip('"')
    )


def _check_disk_space(directory: Path, required_bytes: int) -> None:
    if required_bytes > (free_bytes := shutil.disk_usage(directory).free):
        template = tr("The download needs {needed}, and the disk has {free} free.")
        message = template.format(needed=format_size(required_bytes), free=format_size(free_bytes))
        raise StorageError(message, tr("Make some room, or choose a smaller model."))


async def _download_file(client: "httpx2.AsyncClient", file: _RemoteFile, on_bytes: Callable[[int], None]) -> None:
    file.path.parent.mkdir(parents=True, exist_ok=True)
    file.partial_path.touch()
    on_bytes(file.bytes_received)
    if file.bytes_received >= file.size:
        return
    range_header = {"Range": f"bytes={file.bytes_received}-"} if file.bytes_received else {}
    async with client.stream("GET", file.url, headers=range_header) as response:
        response.raise_for_status()
        last_report_time = 0.0
        with file.partial_path.open("ab" if response.status_code == 206 else "wb") as output:
            async for chunk in response.aiter_bytes():
                await asyncio.to_thread(output.write, chunk)
                if time.monotonic() - last_report_time > PROGRESS_INTERVAL_SECONDS:
                    last_report_time = time.monotonic()
                    on_bytes(output.tell())
    on_bytes(file.bytes_received)


def _verify_and_rename(file: _RemoteFile) -> None:
    if file.bytes_received < file.size:
        raise _make_connection_error()
    with file.partial_path.open("r+b") as stream:
        os.fsync(stream.fileno())
        has_digest = re.fullmatch("[0-9a-f]{64}", file.etag)
        is_corrupt = file.bytes_received > file.size or (
            has_digest and hashlib.file_digest(stream, "sha256").hexdigest() != file.etag
        )
    if is_corrupt:
        file.partial_path.unlink()
        raise ModelError(tr("The download arrived damaged."), tr("Try again."), ModelErrorKind.UNREACHABLE)
    file.partial_path.replace(file.path)


def _is_temporary(status: int) -> bool:
    return status in (408, 429) or status >= 500


def _make_status_error(name: str, status: int) -> ModelError:
    error_kind, advice = ModelErrorKind.REFUSED, tr("Choose another model, or try on another network.")
    if _is_temporary(status):
        template = tr("{name} can't be downloaded now: {host} is busy or down (error {status}).")
        error_kind, advice = ModelErrorKind.BUSY, tr("Try again in a few minutes.")
    elif status in (404, 410):
        template = tr("The download of {name} was refused: {host} doesn't have it (error {status}).")
    else:
        template = tr(
            "The download of {name} was refused: {host} wants a sign-in for it, or this network blocks it "
            "(error {status})."
        )
    return ModelError(template.format(name=name, host=get_host(_get_hub_url()), status=status), advice, error_kind)


def _make_connection_error() -> ModelError:
    return ModelError(
        tr("The download can't get through."),
        tr("Check your internet connection and try again. It goes on from where it stopped."),
        ModelErrorKind.UNREACHABLE,
    )
