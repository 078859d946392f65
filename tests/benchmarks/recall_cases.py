"""Scores recall on recall_cases.toml: statements and follow-ups must have hits, and small talk none."""

import asyncio
import json
import tempfile
import tomllib
from argparse import ArgumentParser
from datetime import UTC, datetime, timedelta
from itertools import cycle
from pathlib import Path

from companion.core.types.recall import RecallRequest
from tests.benchmarks.recall_data import LabelledConversation, open_imported_app
from tests.support.services import get_services

CASES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
TOP_K = 5


def write_history(path):
    start, lines = datetime(2024, 1, 1, 18, tzinfo=UTC), []
    for day, ((key, text), reply) in enumerate(zip(CASES["history"].items(), cycle(CASES["replies"]))):
        time = (start + timedelta(days=day)).isoformat()
        lines.append({"id": key, "speaker": "Sam", "time": time, "text": text})
        lines.append({"id": f"{key} reply", "speaker": "Robin", "time": time, "text": reply})
    path.write_text("\n".join(map(json.dumps, lines)), "utf-8")


async def find_failures(app, persona_id):
    """Return the failing queries of each case group."""

    async def recall_ids(text, history=()):
        hits = await get_services(app).recall.recall_hits(
            RecallRequest(persona_id=persona_id, text=text, previous_turns=tuple(history), limit=TOP_K)
        )
        return [imported_id for hit in hits for imported_id in hit.imported_ids]

    failures = {
        group: [
            text for expected_id, *history, text in CASES[group] if expected_id not in await recall_ids(text, history)
        ]
        for group in ("statements", "follow_ups", "short_but_not_small_talk")
    }
    history = ["My cat Miso is asleep on my keyboard.", "She knows what she is doing."]
    return failures | {"small_talk": [line for line in CASES["small_talk"] if await recall_ids(line, history)]}


async def main(distractor_path):
    with tempfile.TemporaryDirectory() as directory:
        history = LabelledConversation(Path(directory, "history.jsonl"), "Sam", "Robin", [])
        write_history(history.transcript)
        async with open_imported_app(history, None) as (app, persona_id):
            if distractor_path:
                speaker = json.loads(distractor_path.read_text("utf-8").partition("\n")[0])["speaker"]
                await app.imports.import_files([distractor_path], persona_id, me=speaker)
            for group, lines in (await find_failures(app, persona_id)).items():
                print(f"{group:<26} {len(CASES[group]) - len(lines)} of {len(CASES[group])}   missed: {lines}")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--among", type=Path, help="a plain transcript to import as well, as a distraction")
    asyncio.run(main(parser.parse_args().among))
