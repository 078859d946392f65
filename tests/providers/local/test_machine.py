import httpx
import pytest

from companion.core.child_process import ChildProcess
from companion.providers.local import processor
from companion.providers.local.builtin import LlamaClient
from companion.providers.local.llama_server import start_server
from companion.providers.local.speed_probe import measure_speed
from companion.providers.local.synthetic_model import ModelShape, write_synthetic_model
from tests.providers.chat_helpers import make_request


def test_efficiency_cores_and_sibling_threads_are_not_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(processor, "SYSFS_DEVICES", tmp_path)
    files = {f"system/cpu/cpu{index}/topology/thread_siblings": str(index // 2) for index in range(12)}
    for name, text in (files | {"cpu_core/cpus": "0-3,6\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    assert processor.count_performance_cores() == 3


async def test_speed_is_measured_without_a_download():
    speed = await measure_speed()
    assert min(speed.prompt_rate, speed.reply_rate) > 0


async def test_temperature_of_model_file_applies_to_chat(tmp_path, monkeypatch):
    from gguf import GGUFWriter

    def add_metadata(writer, context_size):
        writer.add_uint32("llama.context_length", context_size)
        writer.add_float32("general.sampling.temp", 0.15)

    monkeypatch.setattr(GGUFWriter, "add_context_length", add_metadata)
    shape = ModelShape(layer_count=1, width=128, feed_forward_width=128, head_count=1, kv_head_count=1)
    write_synthetic_model(tmp_path / "model.gguf", shape)
    child = ChildProcess(start_server, str(tmp_path / "model.gguf"), 512, "key")
    try:
        url = await child.get_result()
        properties = httpx.get(f"{url}/props", headers={"authorization": "Bearer key"}, trust_env=False).json()
    finally:
        await child.kill()
    assert properties["default_generation_settings"]["params"]["temperature"] == pytest.approx(0.15)
    assert "temperature" not in LlamaClient(url, 512, "key")._build_extra_body(make_request())
