"""Builds each platform's installer. Each builder takes `fast` (light compression) and returns the output path."""

import os
import platform
import shutil
import subprocess
from pathlib import Path
from string import Template

from build_paths import BUILD, BUNDLE, DIST, FROZEN, ICONS, NAME, PACKAGING_DIR, SUMMARY, VERSION
from trimming import get_directory_size

_DESKTOP_ENTRY = PACKAGING_DIR / "linux" / f"{NAME}.desktop"


def build_linux_archive(fast: bool) -> Path:
    staging = _create_staging_directory("archive")
    directory = _link_tree(BUNDLE, staging / NAME)
    for extra in (
        _DESKTOP_ENTRY,
        PACKAGING_DIR / "linux" / "add-to-menu",
        ICONS / "hicolor" / "scalable" / "apps" / f"{NAME}.svg",
    ):
        shutil.copy(extra, directory)
    archive = DIST / f"{NAME}-{VERSION}-linux-{platform.machine()}.tar.xz"
    compress = f"--use-compress-program=xz -T0 -{_get_xz_level(fast)}"
    _run_command(
        "tar", "--create", compress, "--sort=name", "--owner=0", "--group=0", "--file", archive, "-C", staging, NAME
    )
    return archive


def build_debian_package(fast: bool) -> Path:
    staging = _create_staging_directory("deb")
    _link_tree(BUNDLE, staging / "opt" / NAME)
    shutil.copytree(ICONS / "hicolor", staging / "usr/share/icons/hicolor")
    for directory in ("DEBIAN", "usr/bin", "usr/share/applications", f"usr/share/doc/{NAME}"):
        (staging / directory).mkdir(parents=True)
    shutil.copy(_DESKTOP_ENTRY, staging / "usr/share/applications")
    shutil.copy(BUNDLE / "licences" / "README.txt", staging / f"usr/share/doc/{NAME}/copyright")
    (staging / f"usr/share/doc/{NAME}/licences").symlink_to(f"/opt/{NAME}/licences")
    (staging / "usr/bin/companion").symlink_to(f"/opt/{NAME}/companion")
    architecture = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    library_lines = (PACKAGING_DIR / "debian-libraries.txt").read_text("utf-8").splitlines()
    control = Template((PACKAGING_DIR / "linux" / "control").read_text("utf-8")).substitute(
        version=VERSION,
        summary=SUMMARY.removesuffix("."),
        architecture=architecture,
        kilobytes=get_directory_size(staging) // 1024,
        glibc=platform.libc_ver()[1],
        libraries=", ".join(line for line in library_lines if not line.startswith("#")),
    )
    (staging / "DEBIAN" / "control").write_text(control, "utf-8")
    package = DIST / f"{NAME}_{VERSION}_{architecture}.deb"
    _run_command("dpkg-deb", "--root-owner-group", "-Zxz", f"-z{_get_xz_level(fast)}", "--build", staging, package)
    return package


def build_disk_image(fast: bool) -> Path:
    staging = _create_staging_directory("dmg")
    # ditto keeps the links and attributes that the app's signature covers.
    _run_command("ditto", FROZEN / "Companion.app", staging / "Companion.app")
    (staging / "Applications").symlink_to("/Applications")
    image = DIST / f"{NAME}-{VERSION}-macos-{platform.machine()}.dmg"
    codec = "ULFO" if fast else "ULMO"
    _run_command(
        "hdiutil",
        "create",
        "-ov",
        "-volname",
        "Companion",
        "-fs",
        "HFS+",
        "-format",
        codec,
        "-srcfolder",
        staging,
        image,
    )
    return image


def build_windows_installer(fast: bool) -> Path:
    default_compiler = Path(os.environ["PROGRAMFILES(X86)"], "Inno Setup 6", "ISCC.exe")
    installer = DIST / f"{NAME}-{VERSION}-windows-setup.exe"
    values = {"Version": VERSION, "Bundle": BUNDLE, "Icon": ICONS / "app.ico", "Level": "fast" if fast else "max"}
    defines = (f"/D{name}={value}" for name, value in values.items())
    script = PACKAGING_DIR / "windows" / "installer.iss"
    _run_command(shutil.which("iscc") or default_compiler, "/Q", f"/O{DIST}", f"/F{installer.stem}", *defines, script)
    return installer


BUILDERS_BY_PLATFORM = {
    "linux": [build_linux_archive, build_debian_package],
    "darwin": [build_disk_image],
    "win32": [build_windows_installer],
}


def _create_staging_directory(name: str) -> Path:
    staging = BUILD / name
    if staging.exists():
        shutil.rmtree(staging)
    staging.mkdir()
    return staging


def _link_tree(source: Path, target: Path) -> Path:
    return shutil.copytree(source, target, symlinks=True, copy_function=os.link)


def _get_xz_level(fast: bool) -> int:
    return 0 if fast else 3


def _run_command(*command: str | Path) -> None:
    subprocess.run(command, check=True)
