"""The package metadata and directories of a build."""

from importlib.metadata import metadata
from pathlib import Path

NAME = "companion-desktop"
VERSION = metadata(NAME)["Version"]
SUMMARY = metadata(NAME)["Summary"]

PACKAGING_DIR = Path(__file__).resolve().parent
BUILD = PACKAGING_DIR.parent / "build"
DIST = PACKAGING_DIR.parent / "dist"
ICONS = BUILD / "icons"
LICENCES = BUILD / "licences"
FROZEN = BUILD / "frozen"
BUNDLE = FROZEN / NAME
