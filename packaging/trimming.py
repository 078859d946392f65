"""Excludes unused files and symbols from the bundle."""

import re
import subprocess
import sys
import sysconfig
from pathlib import Path

from PyInstaller.depend.bindepend import get_imports

BundleEntry = tuple[str, str, str]
"""A PyInstaller TOC entry: (destination name, source path, type code)."""

UNUSED_MODULES = [
    # Chroma's server, command line and hosted embedders, and what only they need.
    *("aiohttp", "hf_xet", "httptools", "huggingface_hub", "kubernetes", "typer", "uvicorn", "uvloop"),
    *("PIL._avif", "PIL.AvifImagePlugin", "PIL.ImageQt", "PIL.ImageTk", "PIL._imagingft"),
    *("PySide6.QtMultimediaWidgets", "PySide6.QtOpenGL", "PySide6.QtQml", "PySide6.QtQuick", "PySide6.QtTest"),
    *("lxml.objectify", "pygments", "readline", "rich", "setuptools", "tkinter"),
]
_UNUSED_FILES = re.compile(
    r"""
    # Raw sound goes in and out without a media back end, which would bring FFmpeg and Qt Quick.
    /plugins/(multimedia|egldeviceintegrations|generic|networkinformation|tls)/
    | /plugins/.*(eglfs|linuxfb|minimal|vkkhr|vnc|virtualkeyboard|qpdf|_mock)
    | /translations/
    # Qt would draw with it only in OpenGL widgets.
    | opengl32sw
    # The Python extension holds its own copy.
    | libonnxruntime\.(so|\d)
    # It names the folder that the bundle was built in.
    | direct_url\.json
    """,
    re.VERBOSE,
)
_QT_LIBRARY = re.compile(r"PySide6/Qt/lib/|PySide6/(Qt6|av|sw)\w*(-\d+)?\.dll")
_BUNDLED_SYSTEM_LIBRARIES = re.compile(
    r"lib(bz2|ffi|gomp|sqlite3|xcb-(cursor|icccm|image|keysyms|render-util|util))\.so"
)
"""Linux libraries that desktops often lack or name differently. The rest must match the host's drivers."""


def trim_entries(entries: list[BundleEntry]) -> list[BundleEntry]:
    """Filter `entries`, which must be complete: a symlink or Qt library stays only if its target or user does."""
    retained = [entry for entry in entries if not (_UNUSED_FILES.search(_get_name(entry)) or _is_host_library(entry))]
    required = _find_linked_libraries(
        [entry for entry in retained if not _QT_LIBRARY.match(_get_name(entry))], retained
    )
    retained = [
        entry
        for entry in retained
        if not _QT_LIBRARY.match(_get_name(entry)) or _get_library_name(_get_name(entry)) in required
    ]
    removed = {name for name, _, _ in entries} - {name for name, _, _ in retained}
    return [(name, source, kind) for name, source, kind in retained if not (kind == "SYMLINK" and source in removed)]


def strip_symbols(bundle: Path) -> None:
    """Strip shared libraries, except those with an RPATH: wheels patch it in, and strip can break them."""
    libraries = (path for path in bundle.rglob("*.so*") if path.is_file() and not path.is_symlink())
    strippable = (path for path in libraries if path.parent.suffix != ".libs" and b"$ORIGIN" not in path.read_bytes())
    subprocess.run(["strip", "--strip-unneeded", *strippable], check=True)


def get_directory_size(directory: Path) -> int:
    return sum(path.lstat().st_size for path in directory.rglob("*") if not path.is_dir())


def is_system_file(source: Path) -> bool:
    """Return True if `source` belongs to neither Python nor a Python package."""
    python_directories = (sys.prefix, sysconfig.get_path("stdlib"))
    return not (source.name.startswith("libpython") or any(map(source.is_relative_to, python_directories)))


def _is_host_library(entry: BundleEntry) -> bool:
    name, source, kind = entry
    return (
        sys.platform == "linux"
        and kind == "BINARY"
        and is_system_file(Path(source))
        and not _BUNDLED_SYSTEM_LIBRARIES.match(name)
    )


def _find_linked_libraries(roots: list[BundleEntry], candidates: list[BundleEntry]) -> set[str]:
    """Return the names of the `candidates` that `roots` link to, directly or transitively."""
    libraries = {_get_library_name(_get_name(entry)): entry for entry in candidates if entry[2] == "BINARY"}
    stack = [entry for entry in roots if entry[2] in ("BINARY", "EXTENSION") and "PySide6" in entry[0]]
    required: set[str] = set()
    while stack:
        for dependency, _ in get_imports(stack.pop()[1]):
            if (name := _get_library_name(dependency)) in libraries and name not in required:
                required.add(name)
                stack.append(libraries[name])
    return required


def _get_library_name(path: str) -> str:
    """Return the lowercase file name, or the framework name for a file inside a macOS framework."""
    framework = re.search(r"(\w+)\.framework", path)
    return (framework[1] if framework else Path(path).name).lower()


def _get_name(entry: BundleEntry) -> str:
    return Path(entry[0]).as_posix()
