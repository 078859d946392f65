"""The real small chat model, downloaded and converted once into the shared model cache."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from companion.core.paths import AppPaths
from companion.providers.local.catalogue import install_model, load_catalogue

SMALL_MODEL = load_catalogue()[-1]


@cache
def fetch_real_gguf():
    """Return the GGUF file's path. Use it as the `chat.model` setting to select the built-in back end's model."""
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(
            lambda: asyncio.run(install_model(SMALL_MODEL, AppPaths.from_environment().models))
        ).result()
