import asyncio
import subprocess
import sys

import httpx
import psutil
import pytest

from companion.core.child_process import ChildProcess
from companion.core.errors import ModelError, ModelErrorKind
from companion.providers.chat.structured import collect_response
from companion.providers.local import backends
from companion.providers.local.builtin import LlamaClient
from companion.providers.local.llama_server import start_server
from companion.providers.manager import ModelManager
from tests.providers.chat_helpers import SkyResponse, get_reply, make_request
from tests.support.polling import wait_until
from tests.support.real_model import fetch_real_gguf

pytestmark = pytest.mark.slow

PARENT_SCRIPT = """
import asyncio, sys
from companion.core.child_process import ChildProcess
from companion.providers.local.llama_server import start_server

async def main():
    child = ChildProcess(start_server, sys.argv[1], 512, "key")
    print(await child.get_result(), flush=True)
    await asyncio.sleep(600)

asyncio.run(main())
"""


@pytest.fixture
def builtin_model(model_factory):
    return model_factory("builtin", model=str(fetch_real_gguf()), context=2048)


def list_listening_children(parent):
    """Return each child process of `parent` that has a listening socket, with the socket address."""
    return [
        (child, connection.laddr)
        for child in parent.children()
        for connection in child.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_server_requires_key_binds_loopback_and_ignores_proxy(builtin_model, server, monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, server.url)
    assert await get_reply(builtin_model)
    assert server.requests == []

    [(child, address)] = list_listening_children(psutil.Process())
    assert address.ip == "127.0.0.1"
    with httpx.Client(base_url=f"http://127.0.0.1:{address.port}", trust_env=False) as client:
        for path in ("/v1/chat/completions", "/completion", "/v1/messages"):
            assert client.post(path, json={"prompt": "Hi"}).status_code == 401
        assert not client.get("/slots").is_success
        assert not client.get("/").is_success

    await builtin_model.close()
    assert has_exited(child)


async def test_crash_raises_model_error_and_next_request_restarts_server(builtin_model):
    await builtin_model.get_context_size()
    [(child, _)] = list_listening_children(psutil.Process())
    child.suspend()
    reply_task = asyncio.create_task(get_reply(builtin_model))
    await asyncio.sleep(0.1)
    child.kill()
    with pytest.raises(ModelError, match="stopped unexpectedly"):
        await reply_task
    assert await get_reply(builtin_model)


async def test_server_exits_when_parent_is_killed():
    with subprocess.Popen([sys.executable, "-c", PARENT_SCRIPT, fetch_real_gguf()], stdout=subprocess.PIPE) as parent:
        try:
            assert parent.stdout.readline().startswith(b"http://127.0.0.1")
            [(child, _)] = list_listening_children(psutil.Process(parent.pid))
        finally:
            parent.kill()
    await wait_until(lambda: has_exited(child))


@pytest.mark.parametrize("length", [0, 3_000_000], ids=["empty", "cut short"])
async def test_corrupt_model_file_raises_model_error(model_factory, tmp_path, length):
    with fetch_real_gguf().open("rb") as source:
        (tmp_path / "my model.gguf").write_bytes(source.read(length))
    with pytest.raises(ModelError, match=r"my model.gguf can't be loaded. The file may be damaged"):
        await get_reply(model_factory("builtin", model=str(tmp_path / "my model.gguf")))
    assert list_listening_children(psutil.Process()) == []


@pytest.mark.parametrize("name", ["", "gone.gguf"])
async def test_missing_model_file_raises_not_set_up(model_factory, name):
    with pytest.raises(ModelError) as exc_info:
        await model_factory("builtin", model=name).get_context_size()
    assert exc_info.value.error_kind is ModelErrorKind.NOT_CONFIGURED


async def test_turn_preempts_background_request_and_keeps_prefix_cache(settings, app_paths, db, clock, monkeypatch):
    settings.update_section("chat", model=str(fetch_real_gguf()), context=2048)
    models = ModelManager(settings, app_paths, db, clock)
    try:
        chat, persona = await models.get_chat_model(), "You like trains. " * 30
        await get_reply(chat, "One", system=persona, max_tokens=4)
        request_started, original_method = asyncio.Event(), LlamaClient._raise_on_json_body

        async def block_first_response(client, response):
            """Block the first response, so that the background request is still running during the turn."""
            if not request_started.is_set():
                request_started.set()
                await asyncio.Event().wait()
            await original_method(client, response)

        monkeypatch.setattr(LlamaClient, "_raise_on_json_body", block_first_response)
        request_task = asyncio.create_task(
            models.background.request_response("test", "Describe the sky.", "It is blue. " * 200, SkyResponse, 99)
        )
        await request_started.wait()
        async with models.pause_background():
            _, first_finish = await collect_response(chat, make_request("Two", system=persona, max_tokens=4))
            assert not request_task.done()
        assert isinstance(await request_task, SkyResponse)
        _, second_finish = await collect_response(chat, make_request("Three", system=persona, max_tokens=4))
        assert min(first_finish.cached_tokens, second_finish.cached_tokens) > 120
    finally:
        await models.close()


async def test_broken_gpu_build_falls_back_to_cpu(model_factory, monkeypatch, tmp_path):
    marker_path = tmp_path / "imported"
    (tmp_path / "xllamacpp").mkdir()
    (tmp_path / "xllamacpp/__init__.py").write_text(f"import os\nos.mkdir({str(marker_path)!r})\nos._exit(1)")
    monkeypatch.setattr(backends, "VULKAN_DIRECTORY", tmp_path)
    assert await get_reply(model_factory("builtin", model=str(fetch_real_gguf()), context=512), max_tokens=4)
    assert marker_path.exists()


async def test_crash_without_avx2_names_processor(model_factory, monkeypatch, tmp_path):
    from numpy._core._multiarray_umath import __cpu_features__

    monkeypatch.setitem(__cpu_features__, "AVX2", False)
    monkeypatch.setattr("platform.machine", lambda: "AMD64")
    (tmp_path / "model.gguf").touch()
    with pytest.raises(ModelError, match="processor with AVX2"):
        await get_reply(model_factory("builtin", model=str(tmp_path / "model.gguf")))


async def test_idle_server_frees_model_and_reloads_it():
    child = ChildProcess(start_server, str(fetch_real_gguf()), 512, "key", None, 1)
    client = LlamaClient(await child.get_result(), 512, "key")
    try:
        [(process, _)] = list_listening_children(psutil.Process())
        await wait_until(lambda: process.memory_info().rss < fetch_real_gguf().stat().st_size)
        assert await get_reply(client, max_tokens=4)
    finally:
        await client.close()
        await child.kill()
