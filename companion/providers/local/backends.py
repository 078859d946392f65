"""Selects between the GPU and CPU builds of llama.cpp."""

import importlib.util
import sys
from pathlib import Path

VULKAN_DIRECTORY = Path(getattr(sys, "_MEIPASS", sys.prefix)) / "vulkan"
"""Holds xllamacpp's Vulkan wheel in the Windows and Linux bundles."""


def list_backends() -> list[Path | None]:
    """Return the builds to try in order, each as its package directory. None is the installed package."""
    package_directory = VULKAN_DIRECTORY / "xllamacpp"
    return [package_directory, None] if package_directory.is_dir() else [None]


def load_backend(package_directory: Path | None) -> None:
    """Make `import xllamacpp` use that build. Call in a child process, because a GPU driver can crash it."""
    if package_directory:
        spec = importlib.util.spec_from_file_location("xllamacpp", package_directory / "__init__.py")
        assert spec
        assert spec.loader
        sys.modules["xllamacpp"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
