"""Builds this platform's installer into dist/. Requires uv, and accepts the options of bundle.py."""

import os
import subprocess
import sys
from pathlib import Path

PACKAGING_DIR = Path(__file__).resolve().parent
VENV_DIR = PACKAGING_DIR.parent / "build" / "environment"
PYTHON_VERSION = "3.11"


def main() -> int:
    """Build in a dedicated virtual environment, so that the bundle contains only the pinned versions."""
    python = VENV_DIR / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    install: list[str | Path] = [
        "uv",
        "pip",
        "install",
        "--directory",
        PACKAGING_DIR.parent,
        "--no-compile",
        "--python",
        python,
    ]
    steps: list[list[str | Path]] = [
        ["uv", "venv", "--clear", "--python", PYTHON_VERSION, VENV_DIR],
        [*install, "--reinstall-package", "companion-desktop", "--group", "bundle", "."],
        [python, PACKAGING_DIR / "bundle.py", *sys.argv[1:]],
    ]
    for step in steps:
        if exit_code := subprocess.run(step, env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"}).returncode:
            return exit_code
    return 0


if __name__ == "__main__":
    sys.exit(main())
