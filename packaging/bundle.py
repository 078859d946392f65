"""Runs PyInstaller and builds this platform's installers. build.py runs it in the build environment."""

import os
import shutil
import subprocess
import sys
from argparse import ArgumentParser
from importlib.metadata import version

import installers
from build_paths import BUILD, BUNDLE, DIST, FROZEN, PACKAGING_DIR
from icons import render_icons
from trimming import get_directory_size, strip_symbols

MAX_BUNDLE_BYTES = 450_000_000
"""Excludes the optional Vulkan build of llama.cpp."""


def main() -> None:
    parser = ArgumentParser(prog="build.py", description="Builds this system's installer into dist/.")
    parser.add_argument("--fast", action="store_true", help="compress lightly, for trying a change")
    parser.add_argument("--vulkan-index", metavar="URL", help="add xllamacpp's Vulkan wheel from this package index")
    arguments = parser.parse_args()
    # The installed files must be readable by every user.
    os.umask(0o022)
    render_icons()
    if FROZEN.exists():
        shutil.rmtree(FROZEN)
    options = ["--clean", "--log-level", "WARN", "--workpath", str(BUILD / "work"), "--distpath", str(FROZEN)]
    # In the project directory, PyInstaller would import the checkout instead of the installed packages.
    subprocess.run(
        [sys.executable, "-m", "PyInstaller", *options, PACKAGING_DIR / "companion.spec"], cwd=BUILD, check=True
    )
    if sys.platform == "linux":
        strip_symbols(BUNDLE)
    size = get_directory_size(BUNDLE)
    print(f"{size / 1e6:.0f} MB  {BUNDLE}")
    if sys.platform == "linux" and size > MAX_BUNDLE_BYTES:
        sys.exit(f"The bundle is over {MAX_BUNDLE_BYTES / 1e6:.0f} MB. See trimming.py.")
    if arguments.vulkan_index and sys.platform != "darwin":
        add_vulkan_build(arguments.vulkan_index)
    DIST.mkdir(exist_ok=True)
    for build_installer in installers.BUILDERS_BY_PLATFORM[sys.platform]:
        installer_path = build_installer(arguments.fast)
        print(f"{installer_path.stat().st_size / 1e6:.0f} MB  {installer_path}")


def add_vulkan_build(index_url: str) -> None:
    """Install the Vulkan wheel where `companion.providers.local.backends` looks for it. The CPU build stays."""
    options = [
        "--python",
        sys.executable,
        "--no-config",
        "--no-deps",
        "--only-binary",
        ":all:",
        "--index-url",
        index_url,
    ]
    target, requirement = BUNDLE / "_internal" / "vulkan", f"xllamacpp=={version('xllamacpp')}"
    subprocess.run(["uv", "pip", "install", *options, "--target", target, requirement], cwd=BUILD, check=True)


if __name__ == "__main__":
    main()
