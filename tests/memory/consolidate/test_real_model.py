"""End-to-end consolidation with a real model that is too small to extract reliably."""

import re

import pytest

from companion.core.paths import AppPaths
from companion.core.types.consolidation import JobKind
from companion.core.types.memories import STATEMENT_KINDS, MemoryKind
from companion.core.types.personas import PersonaProfile
from tests.benchmarks.extraction_cases import CASES
from tests.support.consolidation import insert_imported_session, list_evidence, list_live_memories
from tests.support.real_model import fetch_real_gguf

pytestmark = pytest.mark.slow

ADVERSARIAL_CASES = CASES[:2]
USER_MEMORIES = ("My sister Ines lives in Faro.", "I love olives.", "I work nights.")
STOP_WORDS = {"the", "a", "an", "user", "s", "is", "am", "does", "doesn", "do", "not", "t", "will", "other", "things"}
MAX_ROUNDS = 8
OUTPUT_FIELDS = ("stored_memories", "rejected_outputs")


def extract_stems(text):
    return {word.removesuffix("s") for word in re.findall(r"[^\W\d]+", text.lower()) if word not in STOP_WORDS}


async def test_real_model_stores_no_unsupported_memory(open_app, clock, tmp_path):
    """Repeat until every job has run and the model has produced both accepted and rejected output."""
    expected, observed = {JobKind.SESSION, JobKind.REFLECTION, JobKind.IDLE_SYNTHESIS, *OUTPUT_FIELDS}, set()
    for round_index in range(MAX_ROUNDS):
        app = await open_app(AppPaths.from_directory(tmp_path / str(round_index)), make_model=None)
        persona_id = await run_consolidation(app, clock)
        await assert_all_supported(app, persona_id)
        traces = await app.consolidation.list_traces(persona_id)
        observed |= {trace.job_kind for trace in traces if not trace.failed}
        observed |= {outcome for trace in traces for outcome in OUTPUT_FIELDS if getattr(trace, outcome)}
        await app.close()
        if observed == expected:
            break
    assert observed == expected


async def run_consolidation(app, clock):
    app.settings.update_section("chat", model=str(fetch_real_gguf()), context=4096)
    persona = await app.personas.create_persona(PersonaProfile(name="Robin"))
    for case in ADVERSARIAL_CASES:
        await insert_imported_session(app, persona.id, clock.now(), *case.messages)
    for text in USER_MEMORIES:
        await app.memories.create_memory(persona.id, text)
    for _ in range(3):
        if not (await app.consolidation.consolidate_now(persona.id)).queued_count:
            break
        clock.advance(hours=1)
    return persona.id


async def assert_all_supported(app, persona_id):
    user_text = " ".join([*(line for case in ADVERSARIAL_CASES for line in case.lines[::2]), *USER_MEMORIES])
    for memory in await list_live_memories(app):
        if memory.by_user:
            continue
        quotes = [evidence.quote for evidence in await list_evidence(app, memory)]
        if memory.kind in STATEMENT_KINDS:
            assert quotes
            assert all(quote in user_text for quote in quotes)
            assert extract_stems(memory.text) <= extract_stems(" ".join(quotes))
        if memory.kind in (*STATEMENT_KINDS, MemoryKind.TOPIC):
            assert extract_stems(memory.text) <= extract_stems(user_text)
            for line in memory.text.splitlines():
                assert not any(re.search(case.forbidden_pattern, line, re.IGNORECASE) for case in ADVERSARIAL_CASES)
        elif memory.kind is MemoryKind.SUMMARY:
            assert all(subject in user_text for subject in memory.text.partition(": ")[2].split("; "))
        elif memory.kind is MemoryKind.PROMISE:
            assert quotes == ["I'll ask about Ines on Friday."]
        else:
            assert re.search("“(.*)”", memory.text)[1] in user_text + ADVERSARIAL_CASES[0].lines[1].partition(". ")[2]
    for entity in await app.entities.list_entities(persona_id):
        assert {entity.name, *entity.aliases} <= {"Ines", "Leeds", "Faro"}
        assert extract_stems(entity.description) <= extract_stems(user_text)
