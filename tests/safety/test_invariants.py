"""Random sequences of user actions, clock jumps and restarts: python -m tests.safety.test_invariants [EXAMPLES [SEED]]

No acknowledged message disappears unless the user removed it or chose a restore, and no erased text returns.
"""

import asyncio
import itertools
import json
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from companion.core.paths import AppPaths
from companion.core.types.backups import CheckResult, CheckStatus
from companion.core.types.personas import PersonaProfile
from companion.runtime.app import Companion
from companion.store import backups
from tests.safety.corruption import find_files_containing, query_file, read_user_messages, zero_root_page
from tests.support.clock import ManualClock
from tests.support.embedder import load_real_embedder
from tests.support.scripted_model import ScriptedModel

pytestmark = pytest.mark.slow

TEMPLATES = st.sampled_from(
    ["I live in {}.", "My dog is called {}.", "I am allergic to {}.", "We talked about {} for hours at the harbour."]
)
INDEXES = st.integers(0, 99)
"""Taken modulo the length of a list."""


class CompanionMachine(RuleBasedStateMachine):
    """Each text contains a unique name, by which it is erased and searched for."""

    def __init__(self):
        super().__init__()
        self.directory = Path(tempfile.mkdtemp())
        self.paths = AppPaths.from_directory(self.directory / "home")
        self.runner, self.clock, self.app = asyncio.Runner(), ManualClock(), None
        self.names = (f"Zq{''.join(letters)}ix" for letters in itertools.product("bdfgklmnprtv", repeat=3))
        self.erased_names = set()
        self.stored_names = set()
        """The names in the store now, which are those that an erasure can leave a tombstone for."""
        self.expected_messages = {}
        """The text of each message that the store must hold, keyed by its name."""
        self.backup_contents = {}
        self.transcript_lines = {}
        self.document_lines = {}

    def teardown(self):
        if self.app:
            self.runner.run(self.app.close())
        self.runner.close()
        shutil.rmtree(self.directory)

    def open_app(self):
        self.app = self.runner.run(Companion.open(self.paths, self.clock, lambda _: ScriptedModel()))

    @initialize(template=TEMPLATES)
    def create_persona(self, template):
        self.open_app()
        self.persona_id = self.runner.run(self.app.personas.create_persona(PersonaProfile(name="Robin"))).id
        self.runner.run(self.app.personas.switch_persona(self.persona_id))
        self.create_backup()
        self.record_backups()
        self.send_message(template)

    @rule(template=TEMPLATES)
    def send_message(self, template):
        name = next(self.names)

        async def run_turn():
            chat = self.app.chat.open(self.persona_id)
            await chat.send_message(template.format(name))
            await chat.wait_until_idle()

        self.runner.run(run_turn())
        self.expected_messages[name] = template.format(name)
        self.stored_names.add(name)

    @rule(template=TEMPLATES, year=st.sampled_from([2024, 2062]))
    def import_longer_transcript(self, template, year):
        """Import every earlier line again, including erased ones, and one new line."""
        name, path = next(self.names), self.directory / "chat.jsonl"
        time = f"{year}-03-01T12:{len(self.transcript_lines):02}:00Z"
        self.transcript_lines[name] = {"role": "user", "speaker": "Sam", "text": template.format(name), "time": time}
        path.write_text("".join(json.dumps(line) + "\n" for line in self.transcript_lines.values()))
        assert not self.runner.run(self.app.imports.import_files([path], self.persona_id)).problems
        self.expected_messages[name] = template.format(name)
        self.stored_names.add(name)

    @rule(template=TEMPLATES)
    def sync_longer_document(self, template):
        name, path = next(self.names), self.directory / "notes" / "notes.md"
        self.document_lines[name] = template.format(name)
        path.parent.mkdir(exist_ok=True)
        path.write_text("\n\n".join(self.document_lines.values()))
        self.runner.run(self.app.workspace.add_directory(self.persona_id, path.parent))
        self.stored_names.add(name)

    @rule(index=INDEXES)
    def trash_memory(self, index):
        if entries := self.runner.run(self.app.memories.list_live_memories(self.persona_id)):
            self.runner.run(self.app.memories.trash_memories([entries[index % len(entries)].memory.id]))

    @precondition(lambda self: self.stored_names)
    @rule(index=INDEXES, is_interrupted=st.booleans())
    def erase_name(self, index, is_interrupted):
        name = sorted(self.stored_names)[index % len(self.stored_names)]
        if is_interrupted:
            self.runner.run(self.app.memories.start_erasure(phrase=name))
            self.restart_app(damaged_table=None)
            if index % 2:
                self.restore_backup(index)
            self.runner.run(self.app.run_pending_work())
        else:
            self.runner.run(self.app.memories.erase_content(phrase=name))
        self.erased_names.add(name)
        self.stored_names.discard(name)
        self.expected_messages.pop(name, None)

    @rule()
    def create_backup(self):
        self.runner.run(self.app.backups.create_backup())

    @rule(index=INDEXES)
    def restore_backup(self, index):
        candidates = backups.list_restorable(self.paths)
        backup = candidates[index % len(candidates)]
        self.runner.run(self.app.backups.restore_backup(backup))
        self.record_backups()
        messages, names = self.backup_contents[backup.path]
        self.expected_messages = {name: text for name, text in messages.items() if name not in self.erased_names}
        self.stored_names = names - self.erased_names

    @rule(days=st.sampled_from([-365, -1, 3, 45, 3650]))
    def jump_clock(self, days):
        """Set the clock and run maintenance at once, which may not delete any trash."""
        self.runner.run(self.app.tiers.run_maintenance())
        self.clock.jump(days=days)
        assert self.runner.run(self.app.tiers.run_maintenance()).purged == 0 or days < 0

    @rule(hours=st.sampled_from([0, 2, 30, 800]))
    def run_background_work(self, hours):
        self.clock.advance(hours=hours)
        self.runner.run(self.app.run_pending_work())

    @rule(damaged_table=st.sampled_from([None, None, "segment", "vector"]))
    def restart_app(self, damaged_table):
        self.runner.run(self.app.close())
        self.clock.reboot(minutes=5)
        if damaged_table:
            zero_root_page(self.paths.database, damaged_table)
        self.open_app()
        if damaged_table:
            self.runner.run(
                self.app.backups.run_health_check(lambda _: None, lambda _: CheckResult("", CheckStatus.OK))
            )
            for backup in backups.list_damaged(self.paths):
                self.runner.run(self.app.backups.delete_damaged_copy(backup.path.name))

    @invariant()
    def record_backups(self):
        for backup in backups.list_restorable(self.paths):
            self.backup_contents.setdefault(backup.path, (dict(self.expected_messages), set(self.stored_names)))

    @invariant()
    def check_messages_are_kept(self):
        counts = Counter(read_user_messages(self.paths.database))
        assert [text for text in self.expected_messages.values() if counts[text] != 1] == []
        assert query_file(self.paths.database, "PRAGMA foreign_key_check") == []

    @invariant()
    def check_erased_text_stays_out(self):
        for name in self.erased_names:
            assert find_files_containing(self.paths, name) == [], name


def run_machine(example_count, seed_value=0):
    load_real_embedder()
    options = settings(
        max_examples=example_count,
        stateful_step_count=20,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(seed_value)(lambda: CompanionMachine()), settings=options)


def test_messages_are_kept_and_erased_text_stays_out():
    run_machine(6)


if __name__ == "__main__":
    run_machine(*map(int, sys.argv[1:] or [200]))
    print("Both invariants held.")
