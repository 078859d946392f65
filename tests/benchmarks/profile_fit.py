"""Fits the profile classifier for each embedder to profile_examples.toml, and writes resources/profile.json.

python -m tests.benchmarks.profile_fit [--models DIRECTORY]
"""

import argparse
import asyncio
import json
import tempfile
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np

from companion.core.events import EventBus
from companion.core.paths import AppPaths
from companion.core.settings.file import SettingsFile
from companion.core.settings.sections import EmbedderKind
from companion.memory.profile.classifier import LABELS, WEIGHTS_FILE
from companion.providers.embedding.embedder import LocalEmbedder

REGULARIZATION = 1.0


def load_embedder(kind, models_directory):
    with tempfile.TemporaryDirectory() as directory:
        paths = AppPaths.from_directory(Path(directory))
        paths = replace(paths, models=models_directory or paths.models)
        paths.create_directories()
        settings = SettingsFile(paths.settings, EventBus())
        settings.update_section("recall", embedder=kind)
    embedder = LocalEmbedder(settings, paths)
    asyncio.run(embedder.ensure_downloaded())
    return embedder


def parse_models_directory(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--models", type=Path, help="the model directory, if not the shared cache")
    return parser.parse_args().models


def load_examples():
    """Return (text, label, salience) for each example."""
    tables = tomllib.loads(Path(__file__).with_name("profile_examples.toml").read_text("utf-8"))
    return [
        (text, label, salience)
        for label, table in tables.items()
        for key, salience in (("core", 1), ("detail", -1))
        for text in table[key].splitlines()
    ]


def fit_weights(embedder):
    """Return ridge regression weights: a row for each of `LABELS`, then one for salience. The last column is bias."""
    examples = load_examples()
    embeddings = embedder.embed_with_words([text for text, _, _ in examples])
    targets = []
    for (_, label, salience), embedding in zip(examples, embeddings, strict=True):
        # Texts in an unsupported script all embed alike, so they get the most general section and neutral salience.
        label, salience = (label, salience) if embedding.is_script_supported else ("identity", 0)
        targets.append([*(label == (other or "none") for other in LABELS), salience])
    vectors, targets = np.array([item.vector for item in embeddings]), np.array(targets, float)
    centred = vectors - vectors.mean(0)
    weights = np.linalg.solve(centred.T @ centred + REGULARIZATION * np.eye(vectors.shape[1]), centred.T @ targets)
    return np.vstack([weights, targets.mean(0) - vectors.mean(0) @ weights]).T


if __name__ == "__main__":
    models_directory = parse_models_directory(__doc__)
    embedders = (load_embedder(kind, models_directory) for kind in EmbedderKind)
    heads = {embedder.name: fit_weights(embedder).round(3).tolist() for embedder in embedders}
    output_path = Path(__file__).parents[2] / "resources" / WEIGHTS_FILE
    output_path.write_text(json.dumps(heads, separators=(",", ":")) + "\n")
