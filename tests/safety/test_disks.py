"""Runs the CLI on a full or read-only file system, mounted in a private namespace."""

import os
import subprocess

import pytest

from tests.support.command_line import COMMAND

pytestmark = pytest.mark.slow

FULL_DISK_COMMANDS = 'cat /dev/zero > "$1/filler" 2> /dev/null || true', 'rm "$1/filler"'
READ_ONLY_COMMANDS = 'mount -o remount,ro "$1"', 'mount -o remount,rw "$1"'


@pytest.mark.parametrize(
    ("break_command", "repair_command"), [FULL_DISK_COMMANDS, READ_ONLY_COMMANDS], ids=["full", "read-only"]
)
def test_unwritable_disk_reports_error_without_data_loss(tmp_path, break_command, repair_command):
    script = f"""
        set -e
        mount -t tmpfs -o size=8m small "$1"
        "$0" remember "I keep bees" > /dev/null
        {break_command}
        if "$0" remember "I keep goats"; then exit 1; fi
        {repair_command}
        "$0" memories
    """
    result = subprocess.run(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", script, COMMAND, tmp_path],
        env=os.environ | {"COMPANION_HOME": str(tmp_path / "home")},
        capture_output=True,
        encoding="utf-8",
    )
    assert result.returncode == 0, result.stderr
    [error_line] = result.stderr.splitlines()
    assert "disk" in error_line
    assert [line.partition("I keep ")[2] for line in result.stdout.splitlines()] == ["bees"]
