"""Exports from a data directory that is full or read-only, by opening a copy beside the destination."""

import asyncio
import shutil
from pathlib import Path

from companion.core.paths import AppPaths
from companion.importing.export.output import create_scratch_directory
from companion.runtime.app import Companion


async def export_from_copy(paths: AppPaths, path: Path, persona_name: str | None) -> None:
    """Export to `path` without writing to `paths`."""
    with create_scratch_directory(path) as directory:
        copy_paths = AppPaths.from_directory(directory)
        await asyncio.to_thread(_copy_store, paths, copy_paths)
        app = await Companion.open(copy_paths)
        try:
            await app.imports.export_data(path, (await app.personas.resolve_persona(persona_name)).id)
        finally:
            await app.close()


def _copy_store(source: AppPaths, target: AppPaths) -> None:
    shutil.copyfile(source.database, target.database)
    write_ahead_logs = [Path(f"{paths.database}-wal") for paths in (source, target)]
    for source_path, target_path in (write_ahead_logs, (source.settings, target.settings)):
        if source_path.exists():
            shutil.copyfile(source_path, target_path)
