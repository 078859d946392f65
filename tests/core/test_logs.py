import subprocess
import sys

SCRIPT = """
import logging, sys
from companion.core.paths import AppPaths
from companion.core.logs import start_logging

start_logging(AppPaths.from_environment())
try:
    raise ValueError(sys.argv[1])
except ValueError:
    logging.getLogger("companion.part").exception("A turn failed")
logging.getLogger("some.library").warning("Sent %s", sys.argv[1])
"""


def test_log_records_location_but_not_user_text(app_paths, monkeypatch):
    monkeypatch.setenv("COMPANION_HOME", str(app_paths.data))
    subprocess.run([sys.executable, "-c", SCRIPT, "Zanzibar"], check=True)
    log = (app_paths.logs / "companion.log").read_text()
    assert "A turn failed\nValueError\n  File" in log
    assert "some.library" in log
    assert "Zanzibar" not in log
