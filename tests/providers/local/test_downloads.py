import asyncio
import hashlib
import threading

import pytest

from companion.core.errors import ModelError, ModelErrorKind, StorageError
from companion.providers.local import downloads
from companion.providers.local.downloads import download_files, find_downloaded
from tests.support.polling import wait_until
from tests.support.servers import MockResponse, make_hub_file_route

CONTENT = bytes(range(256)) * 1000
FILE_URL_PATH = "/maker/model/resolve/main/onnx/weights"
FILE_HEADERS = {"Content-Length": len(CONTENT), "ETag": '"v1"'}


@pytest.fixture
def downloader(server, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", server.url)

    async def download_content(on_progress=None):
        return (
            (await download_files("maker/model", ["onnx/weights"], tmp_path, on_progress)) / "onnx/weights"
        ).read_bytes()

    return download_content


async def test_download_reports_progress_and_skips_existing_file(downloader, server):
    linked_headers = {"X-Linked-Size": len(CONTENT), "X-Linked-ETag": f'"{hashlib.sha256(CONTENT).hexdigest()}"'}
    server.routes = {
        FILE_URL_PATH: MockResponse(status=302, headers={"Location": "/storage"} | linked_headers),
        "/storage": make_hub_file_route(CONTENT),
    }
    progress = []
    assert await downloader(progress.append) == CONTENT
    assert (progress[0].done, progress[0].total, progress[-1].done) == (0, len(CONTENT), len(CONTENT))
    server.requests.clear()
    assert await downloader() == CONTENT
    assert server.requests == []


async def test_download_resumes_after_cancellation(downloader, server, tmp_path):
    resume_event, progress = threading.Event(), []
    server.routes[FILE_URL_PATH] = MockResponse([CONTENT[:1000], resume_event], headers=FILE_HEADERS)
    download_task = asyncio.create_task(downloader(progress.append))
    await wait_until(lambda: progress and progress[-1].done)
    download_task.cancel()
    await asyncio.wait([download_task])
    resume_event.set()
    assert not find_downloaded("maker/model", ["onnx/weights"], tmp_path)
    server.routes[FILE_URL_PATH] = make_hub_file_route(CONTENT)
    assert await downloader() == CONTENT
    assert server.requests[-1].headers["range"] == "bytes=1000-"


@pytest.mark.parametrize(
    ("response", "content"),
    [
        (make_hub_file_route(CONTENT), CONTENT),
        (MockResponse(CONTENT, headers=FILE_HEADERS), CONTENT),
        (make_hub_file_route(CONTENT[::-1], ETag='"v2"'), CONTENT[::-1]),
    ],
    ids=["resumed", "range ignored", "new version"],
)
async def test_download_completes_after_connection_failure(downloader, server, response, content):
    server.routes[FILE_URL_PATH] = MockResponse([CONTENT[:1000]], headers=FILE_HEADERS)
    with pytest.raises(ModelError) as exc_info:
        await downloader()
    assert exc_info.value.error_kind is ModelErrorKind.UNREACHABLE
    server.routes[FILE_URL_PATH] = response
    assert await downloader() == content


async def test_download_deletes_file_with_wrong_digest(downloader, server, tmp_path):
    server.routes[FILE_URL_PATH] = make_hub_file_route(CONTENT, ETag=f'"{"0" * 64}"')
    with pytest.raises(ModelError, match="damaged"):
        await downloader()
    assert list(tmp_path.rglob("weights*")) == []


async def test_concurrent_downloads_fetch_file_once(downloader, server):
    server.routes[FILE_URL_PATH] = make_hub_file_route(CONTENT)
    assert await asyncio.gather(downloader(), downloader()) == [CONTENT, CONTENT]
    assert [request.method for request in server.requests] == ["HEAD", "GET"]


async def test_http_error_status_raises_refused(downloader):
    with pytest.raises(ModelError) as exc_info:
        await downloader()
    assert exc_info.value.error_kind is ModelErrorKind.REFUSED


async def test_insufficient_disk_space_raises_storage_error(downloader, server):
    server.routes[FILE_URL_PATH] = MockResponse(headers={"Content-Length": 10**17})
    with pytest.raises(StorageError, match="Make some room"):
        await downloader()


@pytest.mark.parametrize("status", [429, 500, 503])
async def test_temporary_error_is_retried_and_is_not_a_refusal(downloader, server, monkeypatch, status):
    monkeypatch.setattr(downloads, "RETRY_DELAYS_SECONDS", (0, 0))
    server.routes[FILE_URL_PATH] = MockResponse(status=status)
    with pytest.raises(ModelError) as exc_info:
        await downloader()
    assert (exc_info.value.error_kind, len(server.requests)) == (ModelErrorKind.BUSY, 3)


async def test_pinned_revision_is_preferred_to_main(downloader, server, monkeypatch):
    monkeypatch.setattr(downloads, "get_revision", lambda _: "abc")
    server.routes[FILE_URL_PATH] = make_hub_file_route(b"newer")
    server.routes[FILE_URL_PATH.replace("main", "abc")] = make_hub_file_route(CONTENT)
    assert await downloader() == CONTENT
