"""Measures evidence recall in the top 10 messages, and the share of small talk that has no hits."""

import asyncio
from collections import defaultdict
from statistics import mean

from tests.benchmarks.recall_data import (
    LIMIT,
    QUERY_FORMS,
    build_parser,
    compute_evidence_recall,
    load_conversations,
    open_imported_app,
)


async def measure_quality(directory, cache_directory):
    small_talk_path = directory / "small-talk.txt"
    small_talk = small_talk_path.read_text("utf-8").splitlines() if small_talk_path.exists() else []
    scores = defaultdict(list)
    for conversation in load_conversations(directory):
        async with open_imported_app(conversation, cache_directory) as (app, persona_id):
            for question in conversation.questions:
                for form in QUERY_FORMS:
                    score = compute_evidence_recall(
                        await app.search.recall_hits(persona_id, question[form], LIMIT), question["evidence"]
                    )
                    scores[f"{conversation.corpus} {form}"].append(score)
                    scores[f"{conversation.corpus}, {question['kind']} questions"].append(score)
            for line in small_talk:
                scores["small talk recalls nothing"].append(not await app.search.recall_hits(persona_id, line, LIMIT))
    return scores


if __name__ == "__main__":
    arguments = build_parser(__doc__).parse_args()
    for name, values in sorted(asyncio.run(measure_quality(arguments.directory, arguments.homes)).items()):
        print(f"{name:<36} {mean(values):.3f}  of {len(values)}")
