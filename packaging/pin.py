"""Pins every package in pyproject.toml at its newest release older than `MIN_RELEASE_AGE`. Requires uv."""

import subprocess
from pathlib import Path

PYPROJECT = Path(__file__).resolve().parent.parent / "pyproject.toml"
MIN_RELEASE_AGE = "2 days"
"""A broken release is usually yanked within this time."""
PINS_HEADER = "constraint-dependencies = [\n"


def main() -> None:
    original = PYPROJECT.read_text("utf-8")
    head = original.partition(PINS_HEADER)[0] + PINS_HEADER
    command = ["uv", "pip", "compile", PYPROJECT.name, "--group", "dev", "--group", "bundle", "--universal"]
    command += ["--python-version", "3.11", "--exclude-newer", MIN_RELEASE_AGE, "--no-header", "--no-annotate"]
    # Remove the existing pins, which uv would otherwise apply as constraints.
    PYPROJECT.write_text(head + "]\n", "utf-8")
    try:
        pins = subprocess.check_output(command, cwd=PYPROJECT.parent, encoding="utf-8")
    finally:
        PYPROJECT.write_text(original, "utf-8")
    PYPROJECT.write_text(head + "".join(f'    "{pin}",\n' for pin in pins.splitlines()) + "]\n", "utf-8")


if __name__ == "__main__":
    main()
