"""Catalogue of the chat models that can be downloaded and run locally."""

import asyncio
import tomllib
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path

import psutil

from companion.core.child_process import call_in_child
from companion.core.errors import ModelError, ModelErrorKind, StorageError
from companion.core.events import Progress, ProgressCallback
from companion.core.i18n import tr
from companion.core.types.models import CatalogueModel, MachineSpeed, OriginalWeights
from companion.providers.local.downloads import delete_downloaded, download_files, get_repo_directory, is_file_refused
from companion.providers.local.gguf_conversion import SOURCE_FILES, convert_to_gguf

USABLE_MEMORY_RATIO = 0.85
"""The operating system reports less memory than the nominal amount installed."""
MAX_FIRST_TOKEN_SECONDS = 8
MIN_WORDS_PER_SECOND = 3


@cache
def load_catalogue() -> tuple[CatalogueModel, ...]:
    """Return the catalogue entries, highest quality first."""
    document = tomllib.loads((files("resources") / "chat_models.toml").read_text("utf-8"))
    for entry in document["model"]:
        if original := entry.get("original"):
            entry["original"] = OriginalWeights(**original | {"source_files": tuple(original["source_files"])})
    return tuple(CatalogueModel(**entry) for entry in document["model"])


def find_catalogue_model(model_id: str) -> CatalogueModel | None:
    return next((model for model in load_catalogue() if model.id == model_id), None)


def list_fitting_models() -> list[CatalogueModel]:
    total_memory = psutil.virtual_memory().total
    return [model for model in load_catalogue() if model.memory_gb * 2**30 * USABLE_MEMORY_RATIO <= total_memory]


def get_recommended_model(speed: MachineSpeed | None) -> CatalogueModel:
    """Return the best model that fits in RAM and is fast enough, or else the fastest that is not only a trial."""
    models = [model for model in list_fitting_models() if not model.only_for_trying] or list_fitting_models()
    for model in models:
        if speed is None or (
            speed.estimate_first_token_seconds(model) <= MAX_FIRST_TOKEN_SECONDS
            and speed.estimate_words_per_second(model) >= MIN_WORDS_PER_SECOND
        ):
            return model
    return models[-1]


async def is_refused(model: CatalogueModel) -> bool:
    """Return whether the hub refuses every source of `model`."""
    sources = [(model.repo, SOURCE_FILES[-1] if model.converted else model.file)]
    sources += [(model.original.repo, model.original.source_files[-1])] if model.original else []
    return all([await is_file_refused(*source) for source in sources])


def get_model_path(model: CatalogueModel, models_root: Path) -> Path:
    directory = get_repo_directory(model.repo, models_root)
    if model.original and (converted_path := directory / model.original.converted_file).is_file():
        return converted_path
    return directory / model.file


async def install_model(model: CatalogueModel, models_root: Path, on_progress: ProgressCallback | None = None) -> Path:
    path = get_model_path(model, models_root)
    if path.is_file():
        return path

    filenames = SOURCE_FILES if model.converted else [model.file]
    try:
        await download_files(model.repo, filenames, models_root, on_progress, model.name)
    except ModelError as error:
        if model.original is None or error.error_kind is not ModelErrorKind.REFUSED:
            raise
        original = model.original
        source = await download_files(original.repo, original.source_files, models_root, on_progress, model.name)
        path = path.with_name(original.converted_file)
        await _convert_weights(model, source, path, on_progress)
        # The original weights take three times the space of the converted file.
        with suppress(StorageError):
            await asyncio.to_thread(delete_downloaded, original.repo, original.source_files, models_root)
    if model.converted:
        await _convert_weights(model, path.parent, path, on_progress)
        if not model.only_for_trying:
            await asyncio.to_thread(path.with_name(SOURCE_FILES[-1]).unlink, missing_ok=True)
    return path


async def _convert_weights(
    model: CatalogueModel, source: Path, target: Path, on_progress: ProgressCallback | None
) -> None:
    if on_progress:
        on_progress(Progress(tr("Preparing {name}").format(name=model.name), 0, 0))
    await call_in_child(convert_to_gguf, source, target)


async def remove_model(model: CatalogueModel, models_root: Path) -> None:
    """Delete the files that installing `model` can create, and nothing else in its directory."""
    filenames = [model.file, *(SOURCE_FILES if model.converted else ())]
    if original := model.original:
        filenames.append(original.converted_file)
        await asyncio.to_thread(delete_downloaded, original.repo, original.source_files, models_root)
    await asyncio.to_thread(delete_downloaded, model.repo, filenames, models_root)
