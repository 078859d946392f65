import os
import shutil
import subprocess
import tomllib
from importlib.metadata import version
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent
PACKAGING = ROOT / "packaging"


def test_every_requirement_is_pinned_and_installed_as_pinned():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    pins = list(map(Requirement, project["tool"]["uv"]["constraint-dependencies"]))
    for pin in pins:
        (specifier,) = pin.specifier
        assert (specifier.operator, pin.url) == ("==", None)
    pinned_versions = {pin.name: str(pin.specifier) for pin in pins if not pin.marker or pin.marker.evaluate()}
    for requirement in map(Requirement, project["project"]["dependencies"] + project["dependency-groups"]["dev"]):
        assert pinned_versions.get(canonicalize_name(requirement.name)) == f"=={version(requirement.name)}", (
            "run packaging/pin.py"
        )
    for requirement in map(Requirement, project["dependency-groups"]["bundle"]):
        assert pinned_versions[canonicalize_name(requirement.name)].removeprefix("==") in requirement.specifier, (
            "run packaging/pin.py"
        )


def test_add_to_menu_escapes_install_path(tmp_path):
    directory = shutil.copytree(PACKAGING / "linux", tmp_path / "my 100% $afe apps")
    shutil.copy(ROOT / "resources" / "icons" / "app.svg", directory / "companion-desktop.svg")
    subprocess.run([directory / "add-to-menu"], env=os.environ | {"XDG_DATA_HOME": str(tmp_path)}, check=True)
    lines = (tmp_path / "applications" / "companion-desktop.desktop").read_text("utf-8").splitlines()
    assert [line for line in lines if line.startswith("Exec=")] == [
        f'Exec="{tmp_path}/my 100%% \\\\$afe apps/companion"'
    ]
    assert (tmp_path / "icons/hicolor/scalable/apps/companion-desktop.svg").is_file()
