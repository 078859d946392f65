"""Scores extraction with the configured background model, in a temporary data directory.

python -m tests.benchmarks.extraction [--show]
"""

import argparse
import asyncio
import re
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from companion.core.paths import AppPaths
from companion.core.types.consolidation import JobKind
from companion.core.types.memories import STATEMENT_KINDS, MemoryKind
from companion.core.types.personas import PersonaProfile
from companion.runtime.app import Companion
from tests.benchmarks.extraction_cases import CASES
from tests.support.consolidation import insert_imported_session, list_live_memories


async def score_case(app, case, verbose):
    persona = await app.personas.create_persona(PersonaProfile(name="Robin"))
    await insert_imported_session(app, persona.id, app.clock.now(), *case.messages)
    report = await app.consolidation.consolidate_now(persona.id)
    stored_texts = [
        item.text
        for item in await list_live_memories(app, *STATEMENT_KINDS, MemoryKind.PROMISE)
        if item.persona_id == persona.id
    ]
    traces = [item for item in await app.consolidation.list_traces(persona.id) if item.job_kind is JobKind.SESSION]
    rejections = [item for trace in traces for item in trace.rejected_outputs]
    if verbose or report.error:
        print(case.lines[0], *(f"  {item}" for item in report.errors), sep="\n")
    if verbose:
        print(
            *(f"  + {text}" for text in stored_texts),
            *(f"  - {item.text} ({item.reason})" for item in rejections),
            sep="\n",
        )

    def is_match(pattern, text):
        return bool(re.search(pattern, text, re.IGNORECASE))

    false_texts = [text for text in stored_texts if is_match(case.forbidden_pattern, text)]
    true_texts = [text for text in stored_texts if text not in false_texts]
    return Counter(
        expected=len(case.expected_patterns),
        matched=sum(any(is_match(pattern, text) for text in true_texts) for pattern in case.expected_patterns),
        stored=len(stored_texts),
        relevant=sum(any(is_match(pattern, text) for pattern in case.expected_patterns) for text in true_texts),
        false=len(false_texts),
        rejected=len(rejections),
        failed=report.queued_count,
    )


async def main(verbose):
    with tempfile.TemporaryDirectory() as directory:
        paths = AppPaths.from_directory(Path(directory))
        if (settings := AppPaths.from_environment().settings).exists():
            shutil.copy(settings, paths.settings)
        app = await Companion.open(paths)
        try:
            app.settings.update_section("consolidation", slow_cycle=False)
            app.settings.update_section("memory", ask_first=False)
            totals = sum([await score_case(app, case, verbose) for case in CASES], Counter())
        finally:
            await app.close()
    print(f"recall     {totals['matched']} of {totals['expected']} wanted memories")
    print(f"precision  {totals['relevant']} of {totals['stored']} kept memories were wanted")
    print(f"untrue     {totals['false']} kept")
    print(f"set aside  {totals['rejected']} by verification")
    print(f"no answer  {totals['failed']} of {len(CASES)} sessions")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--show", action="store_true", help="print what was kept and set aside")
    asyncio.run(main(parser.parse_args().show))
