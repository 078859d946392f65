import asyncio
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from companion.core.events import EventBus
from companion.core.paths import AppPaths
from companion.core.settings.file import SettingsFile
from companion.core.settings.sections import EmbedderKind
from companion.providers.embedding.embedder import LocalEmbedder


@cache
def load_real_embedder(kind=EmbedderKind.ENGLISH):
    """Return the embedder of `kind`, downloaded once to the shared cache. Safe inside a running event loop."""
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(1) as executor:
        paths = AppPaths.from_directory(Path(directory))
        settings = SettingsFile(paths.settings, EventBus())
        settings.update_section("recall", embedder=kind)
        embedder = LocalEmbedder(settings, paths)
        executor.submit(asyncio.run, embedder.ensure_downloaded()).result()
    return embedder
