"""The entry point of every process in the bundle."""

import os
import sys

from ui.main import main

if sys.platform == "linux":
    # A browser or file manager that the window opens would otherwise load the bundle's libraries and Qt plugins.
    for name in ("LD_LIBRARY_PATH", "QT_PLUGIN_PATH", "QML2_IMPORT_PATH"):
        os.environ.pop(name, None)
    if original := os.environ.pop("LD_LIBRARY_PATH_ORIG", None):
        os.environ["LD_LIBRARY_PATH"] = original
    # Make PyInstaller's bootloader set the variables again in the app's own child processes.
    os.environ["PYINSTALLER_RESET_ENVIRONMENT"] = "1"

# On Windows the GUI executable has no standard streams, but libraries assume that they exist.
if sys.stderr is None:
    sys.stdout = sys.stderr = open(os.devnull, "w", encoding="utf-8")  # noqa: PTH123, SIM115

sys.exit(main())
