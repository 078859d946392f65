"""Scores the configured background model's judgement of the model-labelled pairs in change_pairs.tsv.

python -m tests.benchmarks.changes [--show]
"""

import argparse
import asyncio
import csv
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from companion.core.paths import AppPaths
from companion.memory.reconcile.judge import ChangeJudge, ChangeOutcome
from companion.memory.reconcile.statement import Statement
from companion.runtime.app import Companion
from tests.support.services import get_services


def load_cases():
    with Path(__file__).with_name("change_pairs.tsv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


async def count_outcomes(judge, verbose):
    counts = Counter()
    for case in load_cases():
        announces_change = await judge.detect_change(case["later"])
        judgement = await judge.judge_pair(Statement(text=case["earlier"]), case["later"], announces_change)
        counts[case["expected"], judgement.outcome] += 1
        if verbose:
            print(judgement.outcome.name.lower(), *case.values(), sep="\t", flush=True)
    return counts


async def main(verbose):
    with tempfile.TemporaryDirectory() as directory:
        paths = AppPaths.from_directory(Path(directory))
        if (settings := AppPaths.from_environment().settings).exists():
            shutil.copy(settings, paths.settings)
        app = await Companion.open(paths)
        try:
            judge = ChangeJudge(get_services(app).models.background)
            if not await judge.client.can_judge():
                raise SystemExit("The model fails the probe, so it would change nothing.")
            counts = await count_outcomes(judge, verbose)
        finally:
            await app.close()
    for label in ("outdated", "current", "unrelated"):
        print(f"{label:10}", ", ".join(f"{counts[label, outcome]} {outcome.name.lower()}" for outcome in ChangeOutcome))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--show", action="store_true", help="print the outcome on each pair")
    asyncio.run(main(parser.parse_args().show))
