"""Kills the app at random points in each workload: python -m tests.stress.kills [COUNT [SEED]]

After each kill the app must start, with every acknowledged write present once and all erased text absent.
"""

import asyncio
import itertools
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from companion.core.paths import AppPaths
from companion.core.types.backups import CheckResult, CheckStatus
from tests.safety.corruption import find_files_containing, query_file
from tests.stress.workloads import IMPORT_MESSAGE_COUNT, WORKLOADS, open_app
from tests.support.embedder import load_real_embedder


class KillTest:
    def __init__(self, directory, seed):
        self.paths = AppPaths.from_directory(directory / "home")
        self.random = random.Random(seed)
        self.acknowledged = defaultdict(list)

    def run_and_kill(self, workload, run_index):
        command = [sys.executable, "-m", "tests.stress.workloads", self.paths.data, workload, str(run_index)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        with subprocess.Popen(command, **pipes, start_new_session=True) as process:
            try:
                assert process.stdout.readline() == "started\n", "the workload process did not start"
                self.verify_database()
                print(file=process.stdin, flush=True)
                # Let one step complete, so that there is data to lose and an estimate of a step's duration.
                started_at, finished_at, _ = (
                    self.wait_for_marker(process, marker) for marker in ("begun", "done", "begun")
                )
                time.sleep(self.random.uniform(0, finished_at - started_at))
                assert process.poll() is None, "the workload process exited before the kill"
            finally:
                # Kill the process group (simulating power loss) or only the process (simulating a crash).
                self.random.choice([os.killpg, os.kill])(process.pid, signal.SIGKILL)
            remaining_lines = process.stdout.readlines()
        for line in remaining_lines:
            self.record_line(line)
        return 1 + remaining_lines.count("done\n")

    def wait_for_marker(self, process, marker):
        """Read output until the line `marker`, and return the monotonic time of its arrival."""
        while (line := process.stdout.readline()) != f"{marker}\n":
            assert line, "the workload process exited before the kill"
            self.record_line(line)
        return time.monotonic()

    def record_line(self, line):
        if line.endswith("\n"):
            kind, _, value = line.strip().partition(" ")
            self.acknowledged[kind].append(value)

    def verify_database(self):
        database = self.paths.database
        assert query_file(database, "PRAGMA quick_check") == [("ok",)]
        assert query_file(database, "PRAGMA foreign_key_check") == []
        assert query_file(database, "SELECT id FROM message WHERE delivery = 'streaming'") == []
        texts = Counter(
            text for (text,) in query_file(database, "SELECT text FROM message WHERE role = 'user' OR chat_id")
        )
        assert [text for text in self.acknowledged["said"] if text not in texts] == [], (
            "acknowledged messages are missing"
        )
        assert [text for text, count in texts.items() if count > 1] == [], "messages are duplicated"
        imported = Counter(text.partition("-")[0] for text in texts)
        assert [name for name in self.acknowledged["imported"] if imported[name] != IMPORT_MESSAGE_COUNT] == [], (
            "an acknowledged import is incomplete"
        )
        duplicates_query = (
            "SELECT text FROM memory WHERE status = 'live' AND text LIKE '%boat%' GROUP BY text HAVING count(*) > 1"
        )
        assert query_file(database, duplicates_query) == []
        while self.acknowledged["erased"]:
            assert find_files_containing(self.paths, self.acknowledged["erased"].pop()) == [], "erased text remains"

    async def verify_final_state(self):
        app = await open_app(self.paths)
        try:
            self.verify_database()
            await app.run_pending_work()
            results = {
                result.component: result
                for result in await app.backups.run_health_check(lambda _: None, _skip_sound_check)
            }
            # A kill may corrupt Chroma's files, which the check then rebuilds.
            assert results.pop("Search").status in (CheckStatus.OK, CheckStatus.REPAIRED)
            assert [str(result) for result in results.values() if result.status is not CheckStatus.OK] == []
            persona_id = (await app.personas.resolve_persona(None)).id
            for text in self.acknowledged["said"][-3:]:
                assert text in [hit.text for hit in await app.search.search_messages(persona_id, text)]
        finally:
            await app.close()
        for log in self.paths.logs.iterdir():
            assert " ERROR " not in log.read_text("utf-8"), log.read_text("utf-8")


def _skip_sound_check(_):
    return CheckResult("Sound", CheckStatus.OK)


def run_kill_test(directory, count, seed=0):
    load_real_embedder()
    kill_test = KillTest(directory, seed)
    for run_index, workload in zip(range(count), itertools.cycle(WORKLOADS)):
        print(
            f"{run_index + 1}: killed in {workload}, after {kill_test.run_and_kill(workload, run_index)} whole steps",
            flush=True,
        )
    asyncio.run(kill_test.verify_final_state())
    sent_count, import_count = (
        len(kill_test.acknowledged["said"]),
        IMPORT_MESSAGE_COUNT * len(kill_test.acknowledged["imported"]),
    )
    print(f"{count} kills: of {sent_count} said and {import_count} imported messages, none was lost or doubled.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temp_directory:
        run_kill_test(Path(temp_directory), *map(int, sys.argv[1:] or [200]))
