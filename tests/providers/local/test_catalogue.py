# ruff: noqa: F401, F811  The fixtures are imported.
from dataclasses import replace

import pytest

from companion.core.types.models import OriginalWeights
from companion.providers.local.catalogue import get_model_path, install_model
from companion.providers.local.gguf_conversion import SOURCE_FILES
from tests.support.hub import REFERENCE_MODEL, SMALL_MODEL, hub, serve_small_model

pytestmark = pytest.mark.slow


async def test_refused_gguf_is_converted_from_original_weights(hub, tmp_path):
    serve_small_model(hub)
    original = OriginalWeights(repo=SMALL_MODEL.repo, source_files=SOURCE_FILES, converted_file="converted.gguf")
    model = replace(REFERENCE_MODEL, original=original)
    path = await install_model(model, tmp_path)
    assert path == get_model_path(model, tmp_path)
    assert (path.name, path.read_bytes()[:4]) == ("converted.gguf", b"GGUF")
    assert not list(tmp_path.rglob("*.safetensors"))
