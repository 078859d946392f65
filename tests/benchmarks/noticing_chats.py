"""Loads the labelled statements of real chats, and scores detection on them.

`CHAT_LABELS_PATH` has model-made labels and no text. Each row names a transcript in the directory that the caller
supplies, a message id and a character span. Candidates with a very low lexical score were not labelled, and count as
wrong.
"""

import csv
import json
from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from companion.memory.detection.disclosures import classify_statements, extract_candidates
from companion.memory.nlp.classifier import StatementLabel

CHAT_LABELS_PATH = Path(__file__).with_name("noticing_chat_labels.tsv")


class Rating(StrEnum):
    USEFUL = "useful"
    HARMLESS = "harmless"
    WRONG = "wrong"


@dataclass(frozen=True)
class ChatStatement:
    transcript: str
    speaker: str
    text: str
    rating: Rating
    is_safety_fact: bool


def load_chat_statements(directory):
    """Return every candidate statement of both speakers in the labelled transcripts of `directory`."""
    with CHAT_LABELS_PATH.open(encoding="utf-8", newline="") as file:
        rows = {(row["file"], row["message"], row["span"]): row for row in csv.DictReader(file, delimiter="\t")}
    statements = []
    for transcript in sorted({name for name, _, _ in rows}):
        if not (directory / transcript).is_file():
            raise SystemExit(f"{directory} does not contain {transcript}.")
        with (directory / transcript).open(encoding="utf-8") as file:
            messages = list(map(json.loads, file))
        for message in messages:
            for text in extract_candidates(message["text"]):
                start = message["text"].index(text)
                row = rows.get((transcript, message["id"], f"{start}-{start + len(text)}"), {})
                rating, is_safety_fact = Rating(row.get("rating", Rating.WRONG)), row.get("safety") == "1"
                statements.append(ChatStatement(transcript, message["speaker"], text, rating, is_safety_fact))
    return statements


def predict_chat_labels(statements, labeller):
    """Return (statement, predicted labels) for each of `statements` that becomes a lasting memory."""
    disclosures = classify_statements([statement.text for statement in statements], labeller)
    return [
        (statement, disclosure.labels)
        for statement, disclosure in zip(statements, disclosures, strict=True)
        if disclosure.is_confident and StatementLabel.NOTE not in disclosure.labels
    ]


def format_chat_metrics(predictions, statements):
    """Describe `predictions`, the result of `predict_chat_labels` for `statements`."""
    counts = Counter(statement.rating for statement, _ in predictions)
    shares = ", ".join(f"{rating} {counts[rating] / max(1, len(predictions)):.0%}" for rating in Rating)
    useful_count = sum(statement.rating is Rating.USEFUL for statement in statements)
    pins = [statement.is_safety_fact for statement, labels in predictions if StatementLabel.SAFETY in labels]
    safety_count = sum(statement.is_safety_fact for statement in statements)
    return (
        f"{len(predictions)} kept: {shares}; useful found {counts[Rating.USEFUL]}/{useful_count}; "
        f"safety facts pinned {sum(pins)}/{safety_count}, false pins {pins.count(False)}"
    )
