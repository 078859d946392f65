"""Measures how fast llama.cpp runs on this computer, without a download."""

import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from companion.core.child_process import ChildProcess
from companion.core.errors import ModelError
from companion.core.files import translate_write_errors
from companion.core.i18n import tr
from companion.core.types.models import MachineSpeed
from companion.providers.local.backends import list_backends
from companion.providers.local.llama_server import create_server
from companion.providers.local.processor import check_instruction_set
from companion.providers.local.synthetic_model import ModelShape, write_synthetic_model

PROBE_SHAPE = ModelShape(layer_count=3, width=2048, feed_forward_width=11_008, head_count=16, kv_head_count=4)
"""Three layers of SmolLM3 3B: 130 MB, which is more than most processors can cache."""
PROBE_BILLIONS = 0.234
PROMPT_TOKENS = 32
REPLY_TOKENS = 5
ROUND_COUNT = 3
TOKEN_ID = 300


async def measure_speed() -> MachineSpeed:
    """Time a synthetic model with the first build of llama.cpp that works. Raises ModelError if none does."""
    with translate_write_errors(Path(tempfile.gettempdir())), tempfile.TemporaryDirectory() as directory:
        for backend in list_backends():
            child = ChildProcess(_time_synthetic_model, Path(directory) / "probe.gguf", backend)
            try:
                with suppress(ChildProcessError):
                    speed: MachineSpeed = await child.get_result()
                    return speed
            finally:
                await child.kill()
    check_instruction_set()
    raise ModelError(tr("This computer's speed could not be measured."))


def _time_synthetic_model(path: Path, backend: Path | None) -> MachineSpeed:
    write_synthetic_model(path, PROBE_SHAPE)
    server = create_server(str(path), 512, secrets.token_urlsafe(), backend)
    request = {
        "prompt": [TOKEN_ID] * PROMPT_TOKENS,
        "n_predict": REPLY_TOKENS,
        "cache_prompt": False,
        # With zero weights every token is equally likely, including the one that ends the reply.
        "logit_bias": [[TOKEN_ID, 100]],
    }
    # The best round excludes warm-up and brief interference from other processes.
    timings = [server.handle_completions(request)["timings"] for _ in range(ROUND_COUNT)]
    return MachineSpeed(
        prompt_rate=PROBE_BILLIONS * max(timing["prompt_per_second"] for timing in timings),
        reply_rate=PROBE_BILLIONS * max(timing["predicted_per_second"] for timing in timings),
    )
