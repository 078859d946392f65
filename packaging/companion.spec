"""The PyInstaller specification of the bundle."""

import shutil
import sys
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

sys.path.insert(0, SPECPATH)
from licences import collect_licences
from locale_data import LOCALE_DIRECTORY, write_locale_data
from build_paths import BUILD, FROZEN, PACKAGING_DIR, ICONS, LICENCES, NAME, VERSION
from trimming import UNUSED_MODULES, trim_entries

analysis = Analysis(
    [str(PACKAGING_DIR / "start.py")],
    # Imported dynamically: the tables, the panes, and the components that Chroma's settings select.
    hiddenimports=[
        *collect_submodules("companion"),
        *collect_submodules("ui"),
        "resources",
        # Unpickling Babel's locale data imports it.
        "babel.dates",
        "chromadb.api.rust",
        "chromadb.telemetry.product.posthog",
        "chromadb_rust_bindings",
    ],
    datas=[
        *collect_data_files("resources"),
        *collect_data_files("piper_tts", includes=["espeak-ng-data", "hebrew", "lithuanian", "rules", "tashkeel"]),
        *collect_data_files("chromadb"),
        # Alembic reads migrations from their files.
        *collect_data_files("companion.store.migrations", include_py_files=True, excludes=["**/__pycache__"]),
        *copy_metadata(NAME),
    ],
    excludes=UNUSED_MODULES,
)
datas = [entry for entry in analysis.datas if Path(entry[0]).parent != Path(LOCALE_DIRECTORY)]
contents = trim_entries([*analysis.binaries, *datas])
collect_licences([*analysis.scripts, *analysis.pure, *contents])
contents += write_locale_data(BUILD / "locale-data")
modules = PYZ(analysis.pure)


def build_executable(name, console):
    return EXE(
        modules,
        analysis.scripts,
        [("X utf8", None, "OPTION")],
        exclude_binaries=True,
        name=name,
        console=console,
        icon=str(ICONS / "app.ico") if sys.platform == "win32" else None,
        manifest=str(PACKAGING_DIR / "windows" / "manifest.xml") if sys.platform == "win32" else None,
    )


if sys.platform == "darwin":
    BUNDLE(
        COLLECT(build_executable("companion", console=False), contents, Tree(str(LICENCES), "licences"), name=NAME),
        name="Companion.app",
        icon=str(ICONS / "app.icns"),
        bundle_identifier=f"app.{NAME}",
        version=VERSION,
        info_plist={
            "CFBundleVersion": VERSION,
            "LSMinimumSystemVersion": "14.0",
            "NSMicrophoneUsageDescription": "Companion listens only when you ask it to, to hear what you say.",
            "NSLocalNetworkUsageDescription": "Companion reaches a model server on your network if you choose one.",
        },
    )
else:
    # A Windows executable either always opens a console or can't print to one, so build both kinds.
    windowed = [build_executable(NAME, console=False)] if sys.platform == "win32" else []
    COLLECT(build_executable("companion", console=True), *windowed, contents, name=NAME)
    shutil.copytree(LICENCES, FROZEN / NAME / "licences")
