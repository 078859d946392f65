"""Loads a directory of labelled conversations and imports each into its own data directory.

The directory contains CORPUS-N.jsonl, a plain transcript, and CORPUS-N.questions.json:
{"user", "persona", "questions": [{"named", "typed", "kind", "evidence": [ids]}]}. small-talk.txt is optional.
"""

import json
import tempfile
from argparse import ArgumentParser
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from companion.core.paths import AppPaths
from companion.runtime.app import Companion

LIMIT = 10
QUERY_FORMS = ("named", "typed")


@dataclass(frozen=True)
class LabelledConversation:
    transcript: Path
    user: str
    persona: str
    questions: list[dict]

    @property
    def corpus(self):
        return self.transcript.stem.split("-")[0]


def build_parser(description):
    parser = ArgumentParser(description=description)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--homes", type=Path, help="keeps the imported homes here, for the next run to use")
    return parser


def load_conversations(directory):
    results = [
        LabelledConversation(path, **json.loads(path.with_suffix(".questions.json").read_text("utf-8")))
        for path in sorted(directory.glob("*.jsonl"))
    ]
    if not results:
        raise SystemExit(f"{directory} contains no .jsonl transcripts.")
    return results


@asynccontextmanager
async def open_imported_app(conversation, cache_directory):
    """Yield (app, persona id) with `conversation` imported, reusing a database in `cache_directory` if present."""
    with tempfile.TemporaryDirectory() as temp_directory:
        paths = AppPaths.from_directory((cache_directory or Path(temp_directory)) / conversation.transcript.stem)
        is_new = not paths.database.exists()
        app = await Companion.open(paths)
        try:
            persona = await app.personas.resolve_persona(None)
            if is_new:
                names = {"me": conversation.user, "as_persona": conversation.persona}
                await app.imports.import_files([conversation.transcript], persona.id, **names)
            yield app, persona.id
        finally:
            await app.close()


def compute_evidence_recall(hits, evidence):
    ids = list(dict.fromkeys(imported_id for hit in hits for imported_id in hit.imported_ids))[:LIMIT]
    return len(set(ids) & set(evidence)) / len(evidence)
