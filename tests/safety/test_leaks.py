"""Traces a full scenario's system calls in a loopback-only namespace, since native libraries bypass Python."""

import ipaddress
import os
import re
import subprocess
import sys

import pytest

from companion.core.types.voice import VoiceSettings
from tests.safety.full_scenario import API_KEY, PRIVATE_WORD, RECOGNISER
from tests.support.real_model import fetch_real_gguf

pytestmark = pytest.mark.slow

UNSHARE_COMMAND = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'PATH=$PATH:/usr/sbin ip link set lo up && exec "$@"',
    "sh",
]
STRACE_COMMAND = ["strace", "--follow-forks", "--seccomp-bpf", "-qq", "--trace=bind,connect,sendto,sendmsg,sendmmsg"]
_ADDRESS = re.compile(r'sin6?_port=htons\((\d+)\)[^"]*"([^"]+)"')
_DNS_PORT = "53"
_RESOLVER = re.compile(r'sun_path="[^"]*(resolve|avahi)')


def is_external_call(line):
    """Return True for a non-loopback address or a DNS lookup, which the local resolver would forward."""
    for port, host in _ADDRESS.findall(line):
        address = ipaddress.ip_address(host)
        if port == _DNS_PORT or not (getattr(address, "ipv4_mapped", None) or address).is_loopback:
            return True
    return bool(_RESOLVER.search(line))


def trace_network_calls(command, log_path, **environment):
    """Return the traced calls of `command`. Proxy and mirror variables are unset, as they could point to loopback."""
    base_environment = {
        name: value for name, value in os.environ.items() if not re.search("proxy|^HF_ENDPOINT", name, re.I)
    }
    result = subprocess.run(
        [*UNSHARE_COMMAND, *STRACE_COMMAND, "-o", log_path, *command],
        env=base_environment | environment,
        capture_output=True,
    )
    assert result.returncode == 0, result.stderr.decode()
    return log_path.read_text("utf-8").splitlines()


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ('connect(7, {sa_family=AF_INET, sin_port=htons(443), sin_addr=inet_addr("192.0.2.7")}, 16) = -1', True),
        ('bind(7, {sa_family=AF_INET, sin_port=htons(0), sin_addr=inet_addr("0.0.0.0")}, 16) = 0', True),
        ('sendto(7, "x", 1, 0, {sa_family=AF_INET, sin_port=htons(53), sin_addr=inet_addr("127.0.0.53")}, 16)', True),
        ('connect(7, {sin6_port=htons(443), sin6_flowinfo=htonl(0), inet_pton(AF_INET6, "2001:db8::1", &sin6', True),
        ('connect(7, {sa_family=AF_UNIX, sun_path="/run/systemd/resolve/io.systemd.Resolve"}, 42) = 0', True),
        ('connect(7, {sa_family=AF_INET, sin_port=htons(8080), sin_addr=inet_addr("127.0.0.1")}, 16) = 0', False),
        ('connect(7, {sin6_port=htons(8080), sin6_flowinfo=htonl(0), inet_pton(AF_INET6, "::1", &sin6_addr)', False),
    ],
)
def test_is_external_call_classifies_by_address(call, expected):
    assert is_external_call(call) is expected


def test_trace_detects_child_dns_query_on_namespace_loopback(tmp_path):
    script = "import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', 53))"
    calls = trace_network_calls(["sh", "-c", '"$0" -c "$1"; true', sys.executable, script], tmp_path / "calls")
    assert len(list(filter(is_external_call, calls))) == 1


@pytest.mark.timeout(900)
async def test_full_scenario_uses_only_loopback_and_logs_no_text_or_keys(app, app_paths, tmp_path):
    for model in app.voice.list_missing_models(VoiceSettings(recogniser=RECOGNISER), speaking=True, listening=True):
        await app.voice.download_model(model, lambda _: None)
    app.settings.update_section("chat", model=str(fetch_real_gguf()), reply_tokens=16)
    await app.close()
    command = [sys.executable, "-m", "tests.safety.full_scenario"]
    calls = trace_network_calls(command, tmp_path / "calls", COMPANION_HOME=str(app_paths.data), OPENAI_API_KEY=API_KEY)
    assert list(filter(is_external_call, calls)) == []
    assert any("connect(" in call and '"127.0.0.1"' in call for call in calls), "no connect() to the model was traced"
    log_text = "".join(log_path.read_text("utf-8") for log_path in app_paths.logs.iterdir())
    assert ("KeyError" in log_text, PRIVATE_WORD in log_text, API_KEY in log_text) == (True, False, False)
