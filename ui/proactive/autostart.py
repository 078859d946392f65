"""Registers Companion with the operating system to start at login."""

import plistlib
import re
import subprocess
import sys
from pathlib import Path

from platformdirs import user_config_path
from PySide6.QtCore import QSettings

from companion.core.files import replace_atomically

_WINDOWS_KEY = r"HKEY_CURRENT_USER\Software\Microsoft\Windows\CurrentVersion\Run"
_APP_ID = "companion-desktop"


def set_autostart(enabled: bool) -> None:
    frozen = getattr(sys, "frozen", False)
    # -P keeps the working directory off sys.path, where it could shadow our packages.
    command = [sys.executable] if frozen else [sys.executable, "-P", "-m", "ui.main"]
    system = sys.platform
    if system == "win32":
        # Use the executable that opens no console window.
        command[0] = str(Path(sys.executable).with_name(f"{_APP_ID}.exe" if frozen else "pythonw.exe"))
        registry = QSettings(_WINDOWS_KEY, QSettings.Format.NativeFormat)
        if enabled:
            registry.setValue(_APP_ID, subprocess.list2cmdline(command))
        else:
            registry.remove(_APP_ID)
    elif system == "darwin":
        agent = plistlib.dumps({"Label": _APP_ID, "ProgramArguments": command, "RunAtLoad": True})
        _write_or_remove(Path.home() / "Library" / "LaunchAgents" / f"{_APP_ID}.plist", agent, enabled)
    else:
        entry = f"[Desktop Entry]\nType=Application\nName=Companion\nExec={' '.join(map(_quote_argument, command))}\n"
        _write_or_remove(user_config_path("autostart") / f"{_APP_ID}.desktop", entry.encode(), enabled)


def _quote_argument(argument: str) -> str:
    """Escape `argument` twice, as a desktop entry requires: as an argument, then as a string value."""
    escaped = re.sub(r'(["`$\\])', r"\\\1", argument).replace("\\", "\\\\").replace("%", "%%")
    return f'"{escaped}"'


def _write_or_remove(path: Path, content: bytes, enabled: bool) -> None:
    if enabled:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replace_atomically(path) as temp_path:
            temp_path.write_bytes(content)
    else:
        path.unlink(missing_ok=True)
