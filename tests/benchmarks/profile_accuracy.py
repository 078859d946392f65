"""Measures how often each embedder puts the statements of profile_cases.toml in their labelled section.

python -m tests.benchmarks.profile_accuracy [--models DIRECTORY]
"""

import tomllib
from pathlib import Path

from companion.core.settings.sections import EmbedderKind
from companion.memory.profile.classifier import predict_sections
from tests.benchmarks.profile_fit import load_embedder, parse_models_directory


def report_accuracy(embedder, language, texts_by_label):
    cases = [(text, label) for label, texts in texts_by_label.items() for text in texts]
    predictions = predict_sections(embedder.name, embedder.embed_texts([text for text, _ in cases]))
    labels = [prediction.section.value if prediction.is_about_user else "none" for prediction in predictions]
    errors = [(*case, label) for case, label in zip(cases, labels, strict=True) if label != case[1]]
    print(f"{embedder.name}, {language}: {len(cases) - len(errors)} of {len(cases)}")
    for text, expected, actual in errors:
        print(f"    {expected} -> {actual}: {text}")


if __name__ == "__main__":
    models_directory = parse_models_directory(__doc__)
    tables = tomllib.loads(Path(__file__).with_name("profile_cases.toml").read_text("utf-8"))
    for kind in EmbedderKind:
        embedder = load_embedder(kind, models_directory)
        for language, texts_by_label in tables.items():
            report_accuracy(embedder, language, texts_by_label)
