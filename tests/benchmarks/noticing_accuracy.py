"""Scores detection on a TSV file: a header row, then rows of labels and a message.

The labels are "skip", "keep", or comma-separated lowercase names of `StatementLabel` members.

python -m tests.benchmarks.noticing_accuracy FILE.tsv [--mistakes]
"""

import argparse
from pathlib import Path

from companion.memory.detection.disclosures import detect_disclosures
from companion.memory.nlp.classifier import StatementLabel, load_classifier
from companion.memory.nlp.labelling import EMBED_CRITICAL, EMBED_LIKELY, IMPORT_KEEP_THRESHOLD, StatementLabeller
from tests.support.embedder import load_real_embedder

TRAINING_DATA_PATH = Path(__file__).with_name("noticing_messages.tsv")
REPORTED_LABELS = (
    StatementLabel.KEEP,
    StatementLabel.SAFETY,
    StatementLabel.MAJOR,
    StatementLabel.INSTRUCTION,
    StatementLabel.NOTE,
)
IMPLIED_LABELS = {
    "allergy": ["safety", "health"],
    "safety": ["health"],
    "moment": ["note"],
    **{name: ["major"] for name in ("death", "setback", "milestone", "change")},
}


def get_labeller_variants(model, embedders):
    return {
        **{embedder.name: StatementLabeller(model, embedder) for embedder in embedders},
        "import": StatementLabeller(model, embedders[0], EMBED_LIKELY, IMPORT_KEEP_THRESHOLD),
        "large import": StatementLabeller(model, embedders[0], EMBED_CRITICAL, IMPORT_KEEP_THRESHOLD),
        "no embedder": StatementLabeller(model),
    }


def parse_labels(field):
    names = [] if field == "skip" else ["keep", *field.split(",")]
    return frozenset(StatementLabel[item.upper()] for name in names for item in (name, *IMPLIED_LABELS.get(name, ())))


def load_labelled_messages(path):
    rows = (line.split("\t", 1) for line in path.read_text("utf-8").splitlines()[1:] if line)
    return [(parse_labels(field), message) for field, message in rows]


def predict_labels(rows, labeller):
    """Return (expected labels, predicted labels, message) for each of `rows`."""
    results = detect_disclosures([message for _, message in rows], labeller)
    return [
        (labels, frozenset(label for item in items for label in item.labels), message)
        for (labels, message), items in zip(rows, results, strict=True)
    ]


def format_metrics(predictions):
    lines = []
    for label in REPORTED_LABELS:
        correct = sum(label in expected & predicted for expected, predicted, _ in predictions)
        expected, predicted = (sum(label in row[column] for row in predictions) for column in (0, 1))
        if expected:
            precision = f"precision {correct / max(1, predicted):.3f} ({correct}/{predicted})"
            lines.append(f"  {label.name.lower()}: {precision}, recall {correct / expected:.3f} ({correct}/{expected})")
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--mistakes", action="store_true", help="list the messages that it gets wrong")
    arguments = parser.parse_args()
    for variant, labeller in get_labeller_variants(load_classifier(), [load_real_embedder()]).items():
        predictions = predict_labels(load_labelled_messages(arguments.file), labeller)
        print(f"{variant}:\n{format_metrics(predictions)}")
        for expected, predicted, message in predictions if arguments.mistakes else ():
            if bool(expected) != bool(predicted):
                print("  missed:" if expected else "  wrongly kept:", message)


if __name__ == "__main__":
    main()
