"""Smoke-tests an installed Companion in a temporary directory. Downloads the smallest real models.

Run it with a Python that has Companion's packages:  python packaging/smoke.py COMMAND [WINDOW_COMMAND]
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import version
from pathlib import Path
from typing import ClassVar

import psutil

from companion.core.paths import AppPaths
from companion.runtime.app import Companion

TIMEOUT_SECONDS = 600
FACT = "My greyhound Biscuit sprained her paw on the beach."


class SmokeTest:
    def __init__(self, command: str, window_command: str, directory: Path) -> None:
        self._command = command
        self._window_command = window_command
        self._directory = directory
        self._paths = AppPaths.from_directory(directory / "José's home")
        self._environment = os.environ | {
            "COMPANION_HOME": str(self._paths.data),
            "COMPANION_CHAT__MODEL": "smollm2-135m",
        }

    def check_version(self) -> None:
        assert self._run_command("--version").strip() == version("companion-desktop")

    def check_chat(self) -> None:
        assert self._run_command("chat", stdin="Hello! I am allergic to penicillin.\n").strip()
        assert "penicillin" in self._run_command("memories")

    def check_import_and_recall(self) -> None:
        """Import enough messages for the search to use Chroma."""
        texts = [FACT, *(f"Invoice {number} was paid in week {number % 52}." for number in range(600))]
        lines = ({"speaker": "Sam", "time": 1_700_000_000 + 3600 * n, "text": text} for n, text in enumerate(texts))
        (self._directory / "chat.jsonl").write_text("\n".join(map(json.dumps, lines)), "utf-8")
        self._run_command("import", "chat.jsonl", "--me", "Sam")
        assert FACT in self._run_command("recall", "What happened to Biscuit?")
        assert list(self._paths.index.glob("*/*/data_level0.bin"))

    def check_document_import(self) -> None:
        with zipfile.ZipFile(self._directory / "notes.docx", "w") as document:
            document.writestr("word/document.xml", "<p><t>The lighthouse keeper is called Ingrid.</t></p>")
        (self._directory / "old.txt").write_text(
            "Маяк стоит на скале у моря, и смотритель зажигает его каждый вечер.", "cp1251"
        )
        self._run_command("import", "notes.docx", "old.txt")
        assert "Ingrid" in self._run_command("recall", "Who is the lighthouse keeper?")
        assert "Маяк" in self._run_command("recall", "Где стоит маяк на скале?")

    def check_provider_requests(self) -> None:
        with HTTPServer(("127.0.0.1", 0), _UnauthorizedHandler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            for provider, path in {
                "ollama": "/api/show",
                "openai": "/v1/chat/completions",
                "anthropic": "/v1/messages",
            }.items():
                overrides = {"PROVIDER": provider, "URL": f"http://127.0.0.1:{server.server_port}", "CONTEXT": "4096"}
                self._run_command(
                    "chat", stdin="Hi\n", expected_code=1, **{f"COMPANION_CHAT__{k}": v for k, v in overrides.items()}
                )
                assert path in _UnauthorizedHandler.request_paths
            server.shutdown()

    def check_health_with_voice(self) -> None:
        """With the voice models downloaded, `check` runs Piper and Whisper and loads Qt's audio libraries."""
        asyncio.run(self._download_voice_models())
        report = self._run_command("check")
        for component in ("Chats and memories", "Search", "Chat model", "Voice"):
            assert f"{component}: Fine." in report, report
        assert "library" not in report, report

    def check_export(self) -> None:
        self._run_command("export", "out.jsonl")
        assert FACT in (self._directory / "out.jsonl").read_text("utf-8")

    def check_single_instance(self) -> None:
        """Wait for the model process, which starts once the chat is shown, then launch a second instance."""
        with psutil.Popen([self._window_command], cwd=self._directory, env=self._environment) as window:
            try:
                deadline = time.monotonic() + TIMEOUT_SECONDS
                while not _has_model_process(window):
                    assert window.poll() is None
                    assert time.monotonic() < deadline
                    time.sleep(0.2)
                self._run_command()
                assert window.poll() is None
            finally:
                children = window.children()
                window.terminate()
        assert not psutil.wait_procs(children, 30)[1]

    def check_log_has_no_errors(self) -> None:
        for log in self._paths.logs.glob("*"):
            assert " ERROR " not in (text := log.read_text("utf-8")), text

    async def _download_voice_models(self) -> None:
        app = await Companion.open(self._paths)
        try:
            persona = await app.personas.resolve_persona(None)
            await app.voice.update_choice(persona.id, recogniser="tiny")
            for model in app.voice.list_missing_models(
                await app.voice.get_choice(persona.id), speaking=True, listening=True
            ):
                await app.voice.download_model(model, lambda _: None)
        finally:
            await app.close()

    def _run_command(self, *arguments: str, stdin: str = "", expected_code: int = 0, **settings: str) -> str:
        result = subprocess.run(
            [self._command, *arguments],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            cwd=self._directory,
            env=self._environment | settings,
            timeout=TIMEOUT_SECONDS,
        )
        assert result.returncode == expected_code, result
        assert "Traceback" not in result.stderr, result
        return result.stdout


class _UnauthorizedHandler(BaseHTTPRequestHandler):
    request_paths: ClassVar[set[str]] = set()

    def do_POST(self) -> None:
        self.request_paths.add(self.path)
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_error(401)

    def log_message(self, format: str, *_: object) -> None:
        pass


def _has_model_process(window: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return any(child.net_connections("tcp") for child in window.children(recursive=True))
    return False


def main(command: str, window_command: str = "") -> None:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        smoke_test = SmokeTest(
            str(Path(command).absolute()), str(Path(window_command or command).absolute()), Path(directory)
        )
        for step in (name for name in vars(SmokeTest) if not name.startswith("_")):
            print(step.replace("_", " "), flush=True)
            getattr(smoke_test, step)()
    print("All is well.")


if __name__ == "__main__":
    main(*sys.argv[1:])
