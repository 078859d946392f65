"""Collects the licence of every bundled component. A component without one fails the build."""

import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from importlib.metadata import Distribution, distributions
from pathlib import Path

from build_paths import LICENCES, PACKAGING_DIR
from trimming import BundleEntry, is_system_file

_NOTICE = re.compile(r"(?i)licen[cs]e|copying|notice|copyright|/sboms/.*\.spdx$")
_VENDORED_LICENCES = {"pyside6|shiboken6": "LGPL-3.0.txt", "xllamacpp|pywhispercpp": "ggml.txt"}
"""Licence texts that the wheels omit: Qt's, and that of llama.cpp and whisper.cpp."""


def collect_licences(entries: Sequence[BundleEntry]) -> None:
    if LICENCES.exists():
        shutil.rmtree(LICENCES)
    sources = {Path(source) for _, source, _ in entries if source}
    # Every Qt wheel lists the same few Python files as its own.
    sources -= {source for source in sources if source.match("PySide6/*.py")}
    components = [_collect_python_licence()]
    for package in distributions():
        if not sources.isdisjoint(Path(file.locate()) for file in package.files or () if file.suffix):
            components.append(_collect_package_licence(package))
    if sys.platform == "linux":
        libraries = (Path(source) for _, source, kind in entries if kind == "BINARY")
        components += {_collect_debian_licence(library) for library in libraries if is_system_file(library)}
    header = (PACKAGING_DIR / "texts" / "licences.txt").read_text("utf-8")
    (LICENCES / "README.txt").write_text("\n".join([header, *sorted(components, key=str.lower), ""]), "utf-8")


def _collect_python_licence() -> str:
    directory = sys.base_prefix if sys.platform == "win32" else sysconfig.get_path("stdlib")
    _copy_licence("Python", Path(directory, "LICENSE.txt"), "LICENSE.txt")
    return f"Python {platform.python_version()}: PSF-2.0"


def _collect_package_licence(package: Distribution) -> str:
    notices = {
        re.sub(r".*\.dist-info/(licenses/)?|\.\./", "", file.as_posix()): Path(file.locate())
        for file in package.files or ()
        if _NOTICE.search(file.as_posix()) and file.suffix not in (".py", ".pyc", ".pyi")
    }
    notices |= {
        name: PACKAGING_DIR / "texts" / name
        for pattern, name in _VENDORED_LICENCES.items()
        if re.match(pattern, package.name.lower())
    }
    if not notices:
        sys.exit(f"{package.name} is in the bundle, and has no licence file.")
    for name, source in notices.items():
        _copy_licence(package.name, source, name)
    return f"{package.name} {package.version}: {_get_licence_name(package)}"


def _get_licence_name(package: Distribution) -> str:
    fields = package.metadata.json
    classifiers = [line.split(" :: ")[-1] for line in fields.get("classifier", ()) if line.startswith("License ::")]
    licence_field = str(fields.get("license", "")).strip()
    short_name = (
        licence_field if len(licence_field) < 80 and licence_field != "UNKNOWN" and "\n" not in licence_field else ""
    )
    return str(fields.get("license_expression") or short_name or ", ".join(classifiers) or "see its folder")


def _collect_debian_licence(library: Path) -> str:
    package = _run_dpkg_query("--search", f"*/{library.resolve().name}").partition(":")[0]
    _copy_licence(package, Path("/usr/share/doc", package, "copyright"), "copyright")
    version = _run_dpkg_query("--show", "--showformat=${Version}\n", package).splitlines()[0]
    return f"{package} {version}, from {platform.freedesktop_os_release()['NAME']}: see its folder"


def _run_dpkg_query(*arguments: str) -> str:
    return subprocess.run(["dpkg-query", *arguments], capture_output=True, text=True, check=True).stdout


def _copy_licence(component: str, source: Path, name: str) -> None:
    target = LICENCES / component / name
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
