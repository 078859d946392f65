"""The locations of Companion's data, configuration, logs and models."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from platformdirs import PlatformDirs

OWNER_ONLY_MODE = 0o700
_PLATFORM_DIRS = PlatformDirs("companion-desktop", appauthor=False)


@dataclass(frozen=True)
class AppPaths:
    data: Path
    config: Path
    logs: Path
    models: Path
    """The model download cache, shared by all data directories."""

    @classmethod
    def from_environment(cls) -> Self:
        if override := os.environ.get("COMPANION_HOME"):
            return cls.from_directory(Path(override).expanduser().absolute())
        dirs = _PLATFORM_DIRS
        return cls(dirs.user_data_path, dirs.user_config_path, dirs.user_log_path, dirs.user_cache_path / "models")

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        return cls(directory, directory, directory / "logs", _PLATFORM_DIRS.user_cache_path / "models")

    def create_directories(self) -> None:
        for directory in (self.data, self.config, self.logs):
            directory.mkdir(OWNER_ONLY_MODE, parents=True, exist_ok=True)

    @property
    def database(self) -> Path:
        return self.data / "companion.db"

    @property
    def index(self) -> Path:
        return self.data / "index"

    @property
    def backups(self) -> Path:
        return self.data / "backups"

    @property
    def settings(self) -> Path:
        return self.config / "settings.json"

    @property
    def clock_state(self) -> Path:
        return self.data / "companion-clock.json"

    @property
    def erasure_jobs(self) -> Path:
        return self.data / "companion-erasures.json"

    @property
    def log_files(self) -> list[Path]:
        """The current log, followed by its rotated predecessors."""
        return [self.logs / f"companion.log{suffix}" for suffix in ("", ".1", ".2")]

    @property
    def lock(self) -> Path:
        return self.data / "companion.lock"
