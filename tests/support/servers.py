"""Loopback model servers: real ones for protocol tests, and a scripted one for error handling."""

import json
import os
import socket
import subprocess
import threading
import time
from collections import deque
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from tests.support.real_model import fetch_real_gguf

LLAMA_CONTEXT = 2048
LLAMA_KEY = "llama-test-key"


@cache
def _install_servers():
    script = subprocess.run([Path(__file__).parents[2] / ".ci" / "servers"], capture_output=True, text=True)
    assert script.returncode == 0, script.stderr
    return Path(script.stdout.strip())


def _find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def _run_server(command, ready_url, directory, env=None):
    log = directory / "server.log"
    with log.open("w") as output, subprocess.Popen(command, env=env, stdout=output, stderr=output) as server:
        try:
            while not _is_ready(ready_url):
                assert server.poll() is None, log.read_text()
                time.sleep(0.1)
            yield
        finally:
            server.terminate()


def _is_ready(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


@contextmanager
def run_llama_server(directory):
    """Run llama-server with OpenAI's and Anthropic's APIs for the model "small", requiring `LLAMA_KEY`."""
    port = _find_free_port()
    command = [
        _install_servers() / "llama/bin/llama-server",
        "--model",
        fetch_real_gguf(),
        "--alias",
        "small",
        "--offline",
    ]
    command += f"--port {port} --ctx-size {LLAMA_CONTEXT} --parallel 1 --threads 1 --temp 0".split()
    with _run_server([*command, "--api-key", LLAMA_KEY], f"http://127.0.0.1:{port}/health", directory):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def run_ollama_server(directory):
    """Run Ollama with a single model named "small"."""
    url = f"http://127.0.0.1:{_find_free_port()}"
    program = _install_servers() / "ollama/bin/ollama"
    env = os.environ | {"HOME": str(directory), "OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": "1"}
    env["OLLAMA_MODELS"] = str(directory / "models")
    modelfile = directory / "Modelfile"
    modelfile.write_text(f"FROM {fetch_real_gguf()}\nPARAMETER num_thread 1\nPARAMETER temperature 0\n")
    with _run_server([program, "serve"], url, directory, env):
        subprocess.run([program, "create", "small", "-f", modelfile], env=env, check=True, capture_output=True)
        yield url


@dataclass
class MockResponse:
    """`body` is JSON, bytes, or a list of bytes to send one by one and threading.Events to wait for."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class RecordedRequest:
    method: str
    path: str
    headers: dict
    body: object


def make_sse_response(*items):
    """Return a response that streams `items` as server-sent events."""

    def encode_event(item):
        name = f"event: {item['type']}\n" if "type" in item else ""
        return f"{name}data: {json.dumps(item)}\n\n".encode()

    steps = [encode_event(item) if isinstance(item, dict) else item for item in items]
    return MockResponse(steps, headers={"Content-Type": "text/event-stream"})


def make_delta_chunk(finish_reason=None, **fields):
    """Return one chunk of an OpenAI chat completion stream."""
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]}


def make_chat_response(*chunks, finish_reason="stop"):
    return make_sse_response(
        *(make_delta_chunk(content=chunk) for chunk in chunks), make_delta_chunk(finish_reason), b"data: [DONE]\n\n"
    )


class ScriptedServer(ThreadingHTTPServer):
    """Responds from `routes` (a MockResponse or a function of the request), then `responses` (POST), else 404."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _ScriptedHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.routes = {}
        self.responses = deque()
        self.requests = []

    @property
    def post_bodies(self):
        return [request.body for request in self.requests if request.method == "POST"]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _ScriptedHandler(BaseHTTPRequestHandler):
    def handle_request(self):
        raw_body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        is_binary = any(kind in headers.get("content-type", "") for kind in ("multipart", "msgpack"))
        body = raw_body if is_binary else json.loads(raw_body or "null")
        request = RecordedRequest(self.command, self.path.partition("?")[0], headers, body)
        self.server.requests.append(request)
        response = self.server.routes.get(request.path)
        if response is None:
            has_response = request.method == "POST" and self.server.responses
            response = self.server.responses.popleft() if has_response else MockResponse({"error": "not found"}, 404)
        response = response(request) if callable(response) else response
        body, headers = response.body, response.headers
        if isinstance(body, dict):
            body, headers = json.dumps(body).encode(), {"Content-Type": "application/json"} | headers
        if isinstance(body, bytes):
            body, headers = [body], {"Content-Length": len(body)} | headers
        self.send_response(response.status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        try:
            for step in body if request.method != "HEAD" else ():
                step.wait(60) if isinstance(step, threading.Event) else self.wfile.write(step)
        except ConnectionError:
            return

    do_GET = do_HEAD = do_POST = do_DELETE = handle_request

    def log_message(self, *_):
        pass


def make_hub_file_route(content, **headers):
    """Return a route that serves `content` like Hugging Face, including range requests."""

    def serve_file(request):
        start = int(request.headers.get("range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        return MockResponse(content[start:], 206 if start else 200, {"ETag": '"v1"'} | headers)

    return serve_file
