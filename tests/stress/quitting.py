"""Closes the real window during a reply and an import, and fails after 2 s: python -m tests.stress.quitting"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from companion.core.paths import AppPaths
from tests.support.embedder import load_real_embedder
from tests.support.filler import generate_filler
from tests.support.real_model import fetch_real_gguf
from tests.support.transcripts import write_transcript

MAX_QUIT_SECONDS = 2
QUESTION = "Tell me a very long story about a lighthouse."


def measure_quit(workload, paths):
    """Close the window during `workload`, and return the exit code, the seconds until exit and stderr."""
    load_real_embedder()
    overrides = {
        "COMPANION_HOME": str(paths.data),
        "COMPANION_CHAT__MODEL": str(fetch_real_gguf()),
        "QT_QPA_PLATFORM": "offscreen",
    }
    command = [sys.executable, "-m", "tests.stress.quitting", workload]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(command, env=os.environ | overrides, **pipes) as window:
        try:
            first_line = window.stdout.readline()
            started = time.monotonic()
            # The pipes stay open for as long as any child process lives.
            _, errors = window.communicate(timeout=60)
        finally:
            window.kill()
    assert first_line == "closing\n", errors
    return window.returncode, time.monotonic() - started, errors


def run_window_process(workload):
    from companion.core.events import ChangeTopic, RowsChanged
    from companion.core.types.turns import ReplyUpdated
    from ui.shell import launch
    from ui.shell.shell import WindowController

    open_shell = WindowController.open

    async def open_and_start_workload(shell, preview):
        context, app = shell.context, shell.context.app
        persona_id = (await app.personas.resolve_persona(None)).id
        await open_shell(shell, preview)

        def close_window():
            if not context.window.quitting.is_set():
                print("closing", flush=True)
                context.window.close()

        if workload == "reply":
            context.subscribe(ReplyUpdated, lambda _: close_window())
            context.run(app.chat.open(persona_id).send_message(QUESTION))
        else:
            path = write_transcript(app.paths.data / "long.jsonl", generate_filler(20_000))
            context.subscribe(RowsChanged, lambda change: change.has_topic(ChangeTopic.MESSAGE) and close_window())
            context.run(app.imports.import_files([path], persona_id, me="Sam", as_persona="Kit"))

    WindowController.open = open_and_start_workload
    return launch.launch_window()


def main():
    failed = False
    for workload in ("reply", "import"):
        with tempfile.TemporaryDirectory() as directory:
            paths = AppPaths.from_directory(Path(directory))
            code, seconds, errors = measure_quit(workload, paths)
            errors += "".join(log.read_text("utf-8") for log in paths.logs.iterdir())
        print(f"In mid-{workload}: {seconds:.2f} s, exit code {code}. {errors}")
        failed |= bool(code or errors) or seconds > MAX_QUIT_SECONDS
    return failed


if __name__ == "__main__":
    sys.exit(run_window_process(sys.argv[1]) if sys.argv[1:] else main())
