from dataclasses import replace

import numpy as np
import pytest

from companion.core.errors import ModelError
from companion.core.settings.sections import EmbedderKind
from companion.providers.embedding.embedder import LocalEmbedder
from companion.providers.embedding.encoder import SentenceEncoder
from companion.providers.local.downloads import download_files, get_repo_directory
from tests.support.embedder import load_real_embedder

TEXTS = ["I don't like Zoë's xylophones, ok?", "", "A much longer sentence about the weather on the coast in autumn."]


def test_embed_with_words_returns_one_vector_per_word():
    embedding, empty_embedding, _ = load_real_embedder().embed_with_words(TEXTS)
    assert embedding.words == ["i", "don't", "like", "zoe's", "xylophones", ",", "ok", "?"]
    assert (embedding.word_vectors.shape, empty_embedding.word_vectors.shape) == ((8, 384), (0, 384))
    assert embedding.vector @ load_real_embedder().embed_texts(TEXTS)[0] == pytest.approx(1, abs=1e-4)


async def test_safetensors_network_matches_onnx_export(app_paths):
    files = ["model.safetensors", "tokenizer.json"]
    directory = await download_files("sentence-transformers/all-MiniLM-L6-v2", files, app_paths.models)
    vectors = SentenceEncoder(*(directory / name for name in files), latin_only=True).embed(TEXTS)
    assert np.sum(vectors * load_real_embedder().embed_texts(TEXTS), axis=1).min() > 0.97


def test_downloaded_model_is_used_until_selected_model_is_available(settings, app_paths, tmp_path):
    embedder = LocalEmbedder(settings, replace(app_paths, models=tmp_path))
    assert not embedder.is_available
    directory = get_repo_directory(embedder.name, tmp_path)
    (directory / "onnx").mkdir(parents=True)
    for name in ("onnx/model_quantized.onnx", "tokenizer.json"):
        (directory / name).write_text("damaged")
    settings.update_section("recall", embedder=EmbedderKind.MULTILINGUAL)
    assert (embedder.is_available, embedder.name) == (True, load_real_embedder().name)
    with pytest.raises(ModelError, match="can't be loaded"):
        embedder.embed_texts(["hello"])
