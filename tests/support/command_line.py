import os
import subprocess
import sysconfig
from pathlib import Path

COMMAND = Path(sysconfig.get_path("scripts"), "companion")


def run_cli(paths, *arguments, stdin="", **environment):
    """Run the installed `companion` command on the data directory of `paths`, with no display available."""
    environment = os.environ | {"COMPANION_HOME": str(paths.data), "QT_QPA_PLATFORM": "none-such"} | environment
    return subprocess.run(
        [COMMAND, *map(str, arguments)], input=stdin, env=environment, capture_output=True, encoding="utf-8"
    )
