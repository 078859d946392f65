"""Measures import rate, query latency and memory use on a long history generated from transcripts."""

import asyncio
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median, quantiles

import psutil

from companion.core.paths import AppPaths
from companion.memory.index.service import EMBED_BATCH_SIZE, THREAD_COUNT
from companion.runtime.app import Companion
from tests.benchmarks.recall_data import LIMIT, build_parser, load_conversations
from tests.support.embedder import load_real_embedder

DAYS = 5 * 365
BASELINE_SAMPLE_SIZE = 4000


def generate_texts(dataset, count):
    """Return `count` distinct texts with natural word frequencies, each spliced from two real messages."""
    source_texts = [
        json.loads(line)["text"].split()
        for conversation in dataset
        for line in conversation.transcript.read_text("utf-8").split("\n")
        if line
    ]
    choose, texts = random.Random(0).choice, {}
    while len(texts) < count:
        first, second = choose(source_texts), choose(source_texts)
        texts[" ".join(first[: (len(first) + 1) // 2] + second[len(second) // 2 :])] = None
    return list(texts)


def write_transcript(path, texts):
    start = datetime(2021, 1, 1, 9, tzinfo=UTC)
    with path.open("w", encoding="utf-8") as file:
        for index, text in enumerate(texts):
            day, fraction = divmod(index * DAYS / len(texts), 1)
            timestamp = (start + timedelta(days=day, hours=fraction / 2)).isoformat()
            print(json.dumps({"speaker": "Robin" if index % 2 else "Sam", "time": timestamp, "text": text}), file=file)


def measure_embedder_rate(texts):
    embedder = load_real_embedder()
    embedder.embed_texts(texts[:1])
    start_time = time.perf_counter()
    with ThreadPoolExecutor(THREAD_COUNT) as threads:
        list(
            threads.map(
                embedder.embed_texts,
                (texts[start : start + 4 * EMBED_BATCH_SIZE] for start in range(0, len(texts), 4 * EMBED_BATCH_SIZE)),
            )
        )
    return len(texts) / (time.perf_counter() - start_time)


async def import_history(paths, texts):
    print(f"bare embedder       {measure_embedder_rate(texts[:BASELINE_SAMPLE_SIZE]):.0f} messages/s")
    app = await Companion.open(paths)
    write_transcript(transcript := paths.data / "history.jsonl", texts)
    persona, start_time = await app.personas.resolve_persona(None), time.perf_counter()
    await app.imports.import_files([transcript], persona.id, me="Sam", as_persona="Robin")
    print(f"import, all indexed {len(texts) / (time.perf_counter() - start_time):.0f} messages/s")
    await app.close()


def time_queries(paths, queries):
    """Run `queries` through the command line, so that resident memory is measured in a fresh process."""
    command = [Path(sys.executable).with_name("companion"), "recall", "--json", "--limit", str(LIMIT)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with psutil.Popen(command, env=os.environ | {"COMPANION_HOME": str(paths.data)}, **pipes) as process:
        times = []
        for query in queries:
            start_time = time.perf_counter()
            print(query, file=process.stdin, flush=True)
            json.loads(process.stdout.readline())
            times.append(1000 * (time.perf_counter() - start_time))
        rss_bytes = sum(child.memory_info().rss for child in (process, *process.children()))
    print(f"start, first answer {times.pop(0) / 1000:.2f} s")
    print(f"query               p50 {median(times):.1f} ms, p95 {quantiles(times, n=20)[-1]:.1f} ms")
    print(f"resident            {rss_bytes / 1e6:.0f} MB, with Chroma's process")


if __name__ == "__main__":
    parser = build_parser(__doc__)
    parser.add_argument("--count", type=int, default=100_000)
    arguments = parser.parse_args()
    dataset = load_conversations(arguments.directory)
    with tempfile.TemporaryDirectory() as temp_directory:
        paths = AppPaths.from_directory((arguments.homes or Path(temp_directory)) / f"history-{arguments.count}")
        if not paths.database.exists():
            asyncio.run(import_history(paths, generate_texts(dataset, arguments.count)))
        time_queries(paths, [question["typed"] for item in dataset for question in item.questions][::5])
