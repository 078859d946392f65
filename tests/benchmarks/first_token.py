"""Time to first token on the built-in model: with prefix caching, without it, and during background work."""

import asyncio
import itertools
import statistics
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import psutil
from pydantic import BaseModel

from companion.core.paths import AppPaths
from companion.core.types.turns import ReplyUpdated
from companion.providers.local.builtin import LlamaClient
from companion.runtime.app import Companion
from tests.support.embedder import load_real_embedder
from tests.support.real_model import SMALL_MODEL, fetch_real_gguf
from tests.support.scripted_model import ScriptedModel
from tests.support.services import get_services

HISTORY_TURNS = 12
TIMED_TURNS = 4
UNCACHED_TURNS = 2
PLACES = ("market", "harbour", "library", "allotment", "station", "bakery", "museum")
ACTIVITIES = (
    "got caught in the rain",
    "ran into an old neighbour",
    "lost track of time",
    "took some photos",
    "sat a while",
)
USER_MESSAGES = itertools.cycle(
    f"I went past the {p} and {d}. What do you make of that?" for d in ACTIVITIES for p in PLACES
)


class SentimentResponse(BaseModel):
    cheerful: bool


async def seed_history(paths):
    model = ScriptedModel(SMALL_MODEL.context)
    model.default_reply = (
        "That sounds like a good way to spend an hour. Tell me what you noticed most while you were there."
    )
    app = await Companion.open(paths, make_model=lambda _: model)
    app.settings.update_section("chat", model=SMALL_MODEL.id, reply_tokens=24)
    conversation = app.chat.open((await app.personas.resolve_persona(None)).id)
    for _ in range(HISTORY_TURNS):
        await conversation.send_message(next(USER_MESSAGES))
        await conversation.wait_until_idle()
    await app.search.drain_index_queue()
    await app.close()


def read_clocks():
    """Return the wall time and the CPU time of the app and its children, which depends less on machine load."""
    return time.perf_counter(), time.process_time() + sum(sum(c.cpu_times()[:2]) for c in psutil.Process().children())


async def time_turn(app, conversation):
    """Return the wall and CPU seconds from sending to the first token, and the turn's trace."""
    first_token_times = []
    unsubscribe = app.events.subscribe(
        ReplyUpdated, lambda _: first_token_times or first_token_times.extend(read_clocks())
    )
    send_times = read_clocks()
    await conversation.send_message(next(USER_MESSAGES))
    await conversation.wait_until_idle()
    unsubscribe()
    return (
        first_token_times[0] - send_times[0],
        first_token_times[1] - send_times[1],
        (await app.chat.list_traces(conversation.persona_id, 1))[0],
    )


async def time_preempting_turn(app, conversation, index):
    input_text = f"Diary {index}. " + " ".join(itertools.islice(USER_MESSAGES, 140))
    request_task = asyncio.create_task(
        get_services(app).models.background.request_response(
            "benchmark", "Is it cheerful?", input_text, SentimentResponse, 20
        )
    )
    await asyncio.sleep(1 + index / 7)
    assert not request_task.done(), "the background request finished before the turn started"
    try:
        return await time_turn(app, conversation)
    finally:
        request_task.cancel()
        await asyncio.wait([request_task])


def print_report(title, turns):
    seconds, cpu_seconds, traces = zip(*turns, strict=True)
    prompt_tokens, cached_tokens = (
        sum(getattr(trace, name) for trace in traces) for name in ("prompt_tokens", "cached_tokens")
    )
    print(
        f"{title:<24} median {statistics.median(seconds):.2f} s, worst {max(seconds):.2f} s;"
        f" processor {statistics.median(cpu_seconds):.2f} s, worst {max(cpu_seconds):.2f} s;"
        f" prompts of {prompt_tokens // len(turns)} tokens, {cached_tokens / prompt_tokens:.0%} reused"
    )
    return statistics.median(seconds), max(seconds)


async def run_benchmark(paths):
    await seed_history(paths)
    app = await Companion.open(paths)
    try:
        conversation = app.chat.open((await app.personas.resolve_persona(None)).id)
        await time_turn(app, conversation)
        cached_median, _ = print_report(
            "Prefix reuse on", [await time_turn(app, conversation) for _ in range(TIMED_TURNS)]
        )
        preempting_turns = [await time_preempting_turn(app, conversation, index) for index in range(TIMED_TURNS)]
        _, worst_seconds = print_report("Behind background work", preempting_turns)
        build_extra_body = LlamaClient._build_extra_body
        with patch.object(
            LlamaClient, "_build_extra_body", lambda *arguments: build_extra_body(*arguments) | {"cache_prompt": False}
        ):
            uncached_median, _ = print_report(
                "Prefix reuse off", [await time_turn(app, conversation) for _ in range(UNCACHED_TURNS)]
            )
    finally:
        await app.close()
    print(f"Prefix reuse brings the first word {uncached_median / cached_median:.1f} times sooner (target: 3)")
    print(f"Background work delays it by {worst_seconds - cached_median:.2f} s at worst (target: under 1)")


if __name__ == "__main__":
    fetch_real_gguf()
    load_real_embedder()
    with tempfile.TemporaryDirectory() as directory:
        asyncio.run(run_benchmark(AppPaths.from_directory(Path(directory))))
