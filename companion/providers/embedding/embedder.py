"""Lazy loading of the embedding model selected in the settings."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from companion.core.embedding import FloatArray, TextEmbedding
from companion.core.errors import ModelError, ModelErrorKind
from companion.core.events import ProgressCallback
from companion.core.i18n import tr
from companion.core.paths import AppPaths
from companion.core.settings.file import SettingsFile
from companion.core.settings.sections import EmbedderKind
from companion.providers.embedding.encoder import SentenceEncoder
from companion.providers.local.downloads import download_files, find_downloaded


@dataclass(frozen=True)
class _EmbeddingModelSpec:
    repo: str
    weights_file: str
    latin_only: bool

    @property
    def files(self) -> tuple[str, str]:
        return self.weights_file, "tokenizer.json"


_MODELS = {
    EmbedderKind.ENGLISH: _EmbeddingModelSpec("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx", True),
    EmbedderKind.MULTILINGUAL: _EmbeddingModelSpec(
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "model.safetensors", False
    ),
}


class LocalEmbedder:
    """Embeds with the selected model, or with another downloaded model until the selected one is available."""

    def __init__(self, settings: SettingsFile, paths: AppPaths) -> None:
        self._settings = settings
        self._models_directory = paths.models
        self._loaded_model: tuple[_EmbeddingModelSpec, SentenceEncoder] | None = None
        self._load_lock = threading.Lock()

    @property
    def name(self) -> str:
        return self._get_active_model().repo

    @property
    def is_available(self) -> bool:
        """Whether any embedding model is downloaded."""
        return self._find_directory(self._get_active_model()) is not None

    async def ensure_downloaded(self, on_progress: ProgressCallback | None = None) -> None:
        await download_files(self._selected_model.repo, self._selected_model.files, self._models_directory, on_progress)

    def embed_texts(self, texts: Sequence[str]) -> FloatArray:
        return self._get_encoder().embed(texts)

    def embed_with_words(self, texts: Sequence[str]) -> list[TextEmbedding]:
        return self._get_encoder().embed_with_words(texts)

    @property
    def _selected_model(self) -> _EmbeddingModelSpec:
        return _MODELS[self._settings.current.recall.embedder]

    def _get_active_model(self) -> _EmbeddingModelSpec:
        loaded_model = self._loaded_model
        if loaded_model and loaded_model[0] is self._selected_model:
            return self._selected_model
        models = self._selected_model, *_MODELS.values()
        return next(filter(self._find_directory, models), self._selected_model)

    def _find_directory(self, model: _EmbeddingModelSpec) -> Path | None:
        return find_downloaded(model.repo, model.files, self._models_directory)

    def _get_encoder(self) -> SentenceEncoder:
        with self._load_lock:
            model = self._get_active_model()
            if not self._loaded_model or self._loaded_model[0] is not model:
                self._loaded_model = model, self._load_encoder(model)
            return self._loaded_model[1]

    def _load_encoder(self, model: _EmbeddingModelSpec) -> SentenceEncoder:
        advice = tr("Meanwhile, things are recalled by their words.")
        directory = self._find_directory(model)
        if directory is None:
            message = tr("The model that recalls by meaning has not been downloaded yet.")
            raise ModelError(message, advice, ModelErrorKind.NOT_CONFIGURED)
        weights, tokenizer = (directory / name for name in model.files)
        try:
            return SentenceEncoder(weights, tokenizer, latin_only=model.latin_only)
        except Exception as error:  # The native libraries' exceptions have no more specific common base class.
            template = tr("The model that recalls by meaning can't be loaded. Delete {folder} to download it again.")
            raise ModelError(template.format(folder=directory), advice, ModelErrorKind.NOT_CONFIGURED) from error
