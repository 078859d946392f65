"""Measures the built-in server's resident memory on a synthetic model with the shape of Qwen3 4B, and the probe."""

import asyncio
import tempfile
import time
from pathlib import Path

import httpx
import psutil

from companion.core.child_process import ChildProcess
from companion.providers.local.llama_server import start_server
from companion.providers.local.speed_probe import measure_speed
from companion.providers.local.synthetic_model import ModelShape, write_synthetic_model

SHAPE = ModelShape(
    layer_count=36,
    width=2560,
    feed_forward_width=9728,
    head_count=32,
    kv_head_count=8,
    vocabulary_size=151_936,
    quantization="Q4_K",
)
CONTEXT_SIZE = 6144
IDLE_SECONDS = 5


def get_resident_gigabytes():
    return max(child.memory_info().rss for child in psutil.Process().children()) / 1e9


async def main():
    start_time = time.monotonic()
    print(await measure_speed(), f"in {time.monotonic() - start_time:.1f} s")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "model.gguf"
        write_synthetic_model(path, SHAPE)
        child = ChildProcess(start_server, str(path), CONTEXT_SIZE, "key", None, IDLE_SECONDS)
        try:
            url, request = await child.get_result(), {"prompt": [300] * 32, "n_predict": 1, "logit_bias": [[300, 100]]}
            async with httpx.AsyncClient(
                trust_env=False, timeout=None, headers={"authorization": "Bearer key"}
            ) as http:
                (await http.post(f"{url}/completion", json=request)).raise_for_status()
            print(f"File {path.stat().st_size / 1e9:.2f} GB, resident {get_resident_gigabytes():.2f} GB")
            await asyncio.sleep(3 * IDLE_SECONDS)
            print(f"Idle: {get_resident_gigabytes():.2f} GB")
        finally:
            await child.kill()


if __name__ == "__main__":
    asyncio.run(main())
