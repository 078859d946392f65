"""Benchmarks each feature on a new and a five-year dataset: python -m tests.benchmarks.features [new | five-year]

CLI commands run as subprocesses. The window's calls go to a running app on the Qt event loop, without widgets.
The chat model is a loopback server that replies immediately. The five-year dataset has ten backups, the new one has
one.
"""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from companion.core.paths import AppPaths
from companion.core.types.backups import CheckStatus
from companion.core.types.browsing import MemoryFilter
from companion.core.types.turns import ReplyUpdated
from companion.importing.role_mapping import build_answers
from companion.persona.removal import UNDO_WINDOW
from companion.runtime.app import Companion
from companion.store import backups
from tests.benchmarks.large_dataset import copy_large_dataset
from tests.benchmarks.timing import measure_time, run_on_qt_loop
from tests.importing.samples import ignore_progress, write_file
from tests.support.clock import ManualClock
from tests.support.command_line import COMMAND, run_cli
from tests.support.embedder import load_real_embedder
from tests.support.servers import MockResponse, ScriptedServer, make_chat_response
from ui.backups.audio_check import check_audio_devices

DATASETS = {"new": (AppPaths.from_directory, 1), "five-year": (copy_large_dataset, 10)}
"""The factory and the backup count of each dataset."""
FACT = "My aunt Philippa keeps bees on a roof in Antwerp."
QUESTION = "Who was it that makes honey?"
REPLY = "Your aunt, if I remember rightly."
SECRET = "Vandersloot"
LINES = [
    "the boiler man is coming between eight and one, whatever that means",
    "Did you ever hear back about the allotment?",
    f"I owe {SECRET} forty quid and I keep crossing the road to avoid him",
    "ha. Bring the big pan on Sunday, mine has lost its handle",
    "I've started swimming before work, the water is brutal",
    "Dad says the ferry was cancelled again",
    "can't talk, in the queue at the vet's with Biscuit",
]


def write_import_files(directory):
    first = datetime(2023, 10, 14, tzinfo=UTC)
    chat = "".join(
        f"{first + timedelta(hours=5 * n):%d/%m/%Y, %H:%M} - {('Sam', 'Odile')[n % 2]}: {LINES[n % 7]} ({n})\n"
        for n in range(200)
    )
    card = {"name": "Marguerite", "description": "A retired ferry pilot who distrusts maps.", "first_mes": "Aboard?"}
    notes = "".join(f"## Week {n}\n\n{'. '.join(LINES[n % 2 : 2] + LINES[3:])}.\n\n" for n in range(30))
    return {
        "a chat of 200 messages": write_file(directory / "WhatsApp Chat with Odile.txt", chat),
        "a document of 9 kB": write_file(directory / "diary.md", notes),
        "a character card": write_file(directory / "card.json", {"spec": "chara_card_v2", "data": card}),
    }


def multiply_backups(paths, count):
    newest, *older = backups.list_backups(paths)
    for days in range(1, count - len(older)):
        shutil.copyfile(newest.path, paths.backups / f"{newest.time - timedelta(days):%Y-%m-%d_%H%M%S}_automatic.db")
    os.sync()


def benchmark_cli(paths, backup_count, directory, record_result):
    def time_command(feature, *arguments, expected, target=paths):
        start = time.perf_counter()
        result = run_cli(target, *arguments)
        record_result(feature, f"{time.perf_counter() - start:.2f} s")
        assert result.returncode == 0, result.stderr
        assert expected in result.stdout, result.stdout

    time_command("Remember", "remember", FACT, expected=FACT)
    start = time.perf_counter()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": os.environ | {"COMPANION_HOME": paths.data}}
    with subprocess.Popen([COMMAND, "chat"], text=True, **pipes) as chat:
        print(QUESTION, file=chat.stdin, flush=True)
        first = chat.stdout.read(1)
        record_result("Chat, to the first token", f"{time.perf_counter() - start:.2f} s")
        chat.stdin.close()
        assert first + chat.stdout.read() == REPLY + "\n"
    time_command("Recall", "recall", QUESTION, expected=FACT)
    time_command("List memories", "memories", expected=FACT)
    persona = ["--persona", "Robin"]
    for name, path in write_import_files(directory).items():
        time_command(f"Import {name}", "import", path, "--me", "Sam", expected="")
    time_command("Maintain", "maintain", *persona, expected="")
    for suffix in (".jsonl", ".md", ".zip"):
        time_command(f"Export {suffix}", "export", directory / f"all{suffix}", *persona, expected="Wrote")
    multiply_backups(paths, backup_count)
    time_command("Check", "check", expected="Backups")
    time_command("Erase a phrase", "erase", SECRET, "--yes", expected="Erased.")
    time_command("Recall just after erasing", "recall", QUESTION, *persona, expected=FACT)
    time_command(
        "Restore the zip",
        "import",
        directory / "all.zip",
        expected="Restored",
        target=AppPaths.from_directory(directory / "second"),
    )


@asynccontextmanager
async def run_app(paths, clock):
    app = await Companion.open(paths, clock)
    try:
        persona = await app.personas.resolve_persona(None)
        await app.models.preload_model()
        await app.run_pending_work()
        app.start()
        yield app, persona.id
    finally:
        await app.close()


async def import_file(app, persona_id, path):
    preview = await app.imports.preview_import([path], None, ignore_progress)
    return await app.imports.start_import(
        [path], persona_id, preview, build_answers(preview, "Sam", None, None), ignore_progress
    )


async def wait_for_first_token(conversation):
    token_received = asyncio.Event()
    conversation.subscribe(lambda event: isinstance(event, ReplyUpdated) and token_received.set())
    await conversation.send_message(QUESTION)
    await asyncio.wait_for(token_received.wait(), 60)


async def benchmark_runtime(paths, backup_count, directory, record_result):
    async def time_call(feature, operation):
        async with measure_time() as timing:
            result = await operation
        record_result(feature, f"{timing.seconds:.2f} s ({1000 * timing.longest_pause:.0f} ms)")
        return result

    clock = ManualClock(datetime.now(UTC))
    async with run_app(paths, clock) as (app, persona_id):
        await time_call("Remember", app.memories.create_memory(persona_id, FACT))
        await time_call("Chat, to the first token", wait_for_first_token(app.chat.open(persona_id)))
        await app.chat.open(persona_id).wait_until_idle()
        assert FACT in [hit.text for hit in await time_call("Recall", app.search.recall_hits(persona_id, QUESTION))]
        assert await time_call("Search the chat", app.search.search_messages(persona_id, "honey"))
        await time_call("List memories", app.memories.get_page(persona_id, MemoryFilter()))
        files = write_import_files(directory)
        chat, *_ = [
            await time_call(f"Import {name}", import_file(app, persona_id, path)) for name, path in files.items()
        ]
        await time_call("Undo the chat's import", app.imports.remove_import(chat.import_id, ignore_progress))
        assert (await import_file(app, persona_id, next(iter(files.values())))).added_count == chat.added_count > 0
        await app.search.drain_index_queue()
        await time_call(
            "Maintain", asyncio.gather(app.consolidation.consolidate_now(persona_id), app.tiers.run_maintenance())
        )
        for suffix in (".jsonl", ".md", ".zip"):
            await time_call(f"Export {suffix}", app.imports.export_data(directory / f"all{suffix}", persona_id))
        await time_call("Back up", app.backups.create_backup())
        multiply_backups(paths, backup_count - 1)
        findings = await time_call("Check", app.backups.run_health_check(ignore_progress, check_audio_devices))
        assert CheckStatus.PROBLEM not in [finding.status for finding in findings], findings
        await time_call("Restore a backup", app.backups.restore_backup((await app.backups.list_backups())[0]))
        assert (await time_call("Preview an erasure", app.memories.preview_erasure(phrase=SECRET))).messages
        await time_call("Erase a phrase", app.memories.erase_content(phrase=SECRET))
        await time_call("Recall just after erasing", app.search.recall_hits(persona_id, QUESTION))
        await time_call("Delete the persona", app.personas.delete_persona(persona_id))
        clock.time += UNDO_WINDOW
        await time_call("Purge it, later and in the background", app.personas.loops[0].run_once())
    async with run_app(AppPaths.from_directory(directory / "second"), clock) as (app, persona_id):
        await time_call("Restore the zip", import_file(app, persona_id, directory / "all.zip"))


def configure_server(server):
    server.routes["/v1/models"] = MockResponse({"data": [{"id": "quick"}]})
    server.routes["/v1/chat/completions"] = lambda request: make_chat_response(
        "{}" if "response_format" in request.body else REPLY
    )
    chat = {"PROVIDER": "openai", "URL": f"{server.url}/v1", "MODEL": "quick", "CONTEXT": "8192"}
    os.environ.update({f"COMPANION_CHAT__{name}": value for name, value in chat.items()})


def main(datasets):
    load_real_embedder()
    interfaces = {"Command": benchmark_cli, "Window": lambda *args: run_on_qt_loop(benchmark_runtime(*args))}
    columns = {
        f"{interface}, {home}": (benchmark, *DATASETS[home])
        for interface, benchmark in interfaces.items()
        for home in datasets
    }
    cells = defaultdict(dict)
    with ScriptedServer() as server:
        configure_server(server)
        for column, (benchmark, make_paths, backup_count) in columns.items():

            def record_result(feature, value, column=column):
                print(f"{column}: {feature}: {value}", file=sys.stderr, flush=True)
                cells[feature][column] = value

            with tempfile.TemporaryDirectory() as name:
                home = make_paths(Path(name) / "home")
                os.sync()
                benchmark(home, backup_count, Path(name), record_result)
    print("| In brackets, the loop's longest pause |", " | ".join(columns), "|\n" + "|---" * (len(columns) + 1) + "|")
    for feature, values in cells.items():
        print(f"| {feature} |", " | ".join(values.get(column, "") for column in columns), "|")


if __name__ == "__main__":
    main(sys.argv[1:] or list(DATASETS))
