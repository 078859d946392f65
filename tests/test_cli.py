import json
import socket

import pytest

from tests.support.command_line import run_cli
from tests.support.real_model import fetch_real_gguf

pytestmark = pytest.mark.slow

TRANSCRIPT = [
    {"id": "a", "speaker": "Sam", "time": "2024-03-01T10:00:00+00:00", "text": "I adopted a greyhound called Pixel."},
    {"id": "b", "speaker": "Kit", "time": "2024-03-01T10:01:00+00:00", "text": "How lovely! 🐕"},
    {"id": "c", "speaker": "Sam", "time": "2024-05-09T18:00:00+00:00", "text": "The boiler broke again."},
]


def parse_json_lines(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture
def imported_transcript(app_paths, tmp_path):
    path = tmp_path / "chat.jsonl"
    path.write_text("".join(json.dumps(line) + "\n" for line in TRANSCRIPT))
    result = run_cli(app_paths, "import", path, "--me", "Sam", "--as-persona", "Kit")
    assert result.returncode == 0, result.stderr


def test_import_recall_and_export_round_trip(app_paths, tmp_path, imported_transcript):
    dog_result, greeting_result, blank_result = parse_json_lines(
        run_cli(app_paths, "recall", "--json", "--limit", 2, stdin="What is my dog called?\nhi\n\n")
    )
    assert dog_result["hits"][0]["ids"] == ["a"]
    assert {"text", "kind", "time", "score"} <= set(dog_result["hits"][0])
    assert greeting_result == blank_result == {"hits": []}
    assert run_cli(app_paths, "export", tmp_path / "out.jsonl").returncode == 0
    exported = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text("utf-8").splitlines()]
    messages = [(line["role"], line["text"]) for line in exported if line["time"].startswith("2024")]
    assert messages == list(zip(["user", "persona", "user"], [line["text"] for line in TRANSCRIPT], strict=True))


def test_memories_command_strips_terminal_controls(app_paths):
    assert run_cli(app_paths, "remember", "I keep bees \x1b[2J").returncode == 0
    (memory,) = parse_json_lines(run_cli(app_paths, "memories", "--json"))
    assert memory["text"] == "I keep bees \x1b[2J"
    assert {"kind", "tier", "importance", "quotes"} <= set(memory)
    assert run_cli(app_paths, "memories").stdout.endswith("I keep bees [2J\n")


def test_erase_command_requires_confirmation(app_paths, imported_transcript):
    declined_result = run_cli(app_paths, "erase", "pixel")
    assert (declined_result.returncode, "greyhound" in declined_result.stdout) == (1, True)
    assert b"greyhound" in app_paths.database.read_bytes()
    assert run_cli(app_paths, "erase", "pixel", stdin="y\n").returncode == 0
    assert [path for path in app_paths.data.rglob("*") if path.is_file() and b"greyhound" in path.read_bytes()] == []


def test_erase_command_reports_offered_rows_and_accepts_numbers(app_paths):
    for text in ("Zorblax owes me money", "The Zorblaxes live in Leeds"):
        assert run_cli(app_paths, "remember", text).returncode == 0
    output = run_cli(app_paths, "erase", "zorblax", "--yes").stdout
    assert "[x] memory: Zorblax owes me money" in output
    assert "[ ] memory: The Zorblaxes live in Leeds" in output
    assert "not ticked" in output
    assert run_cli(app_paths, "erase", "zorblax", stdin="1\ny\n").returncode == 0
    assert parse_json_lines(run_cli(app_paths, "memories", "--json")) == []


def test_chat_command_streams_from_real_model(app_paths):
    model = {"COMPANION_CHAT__MODEL": str(fetch_real_gguf()), "COMPANION_CHAT__REPLY_TOKENS": "24"}
    result = run_cli(app_paths, "chat", stdin="I'm allergic to penicillin.\n", **model)
    assert result.returncode == 0, result.stderr
    assert result.stdout.strip()
    assert "I'm allergic to penicillin." in parse_json_lines(run_cli(app_paths, "memories", "--json"))[0]["quotes"]


def test_unreachable_model_fails_chat_and_maintain_without_data_loss(app_paths):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        environment = {
            "COMPANION_CHAT__PROVIDER": "ollama",
            "COMPANION_CHAT__MODEL": "any",
            "COMPANION_CHAT__URL": f"http://127.0.0.1:{unused_socket.getsockname()[1]}",
        }
        results = [
            run_cli(app_paths, "chat", stdin="My cat is Miso\n", **environment),
            run_cli(app_paths, "maintain", **environment),
        ]
    assert [(result.returncode, "Traceback" in result.stderr) for result in results] == [(1, False)] * 2
    assert "My cat is Miso" in run_cli(app_paths, "recall", "my cat").stdout


def test_chat_prints_request_results_on_stderr_without_a_model(app_paths):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        result = run_cli(
            app_paths,
            "chat",
            stdin="Remind me to call Mum\nevery day at 13:45\n",
            COMPANION_CHAT__PROVIDER="ollama",
            COMPANION_CHAT__MODEL="any",
            COMPANION_CHAT__URL=f"http://127.0.0.1:{unused_socket.getsockname()[1]}",
        )
    assert result.stdout == ""
    assert "When should it come?" in result.stderr
    assert "at 13:45, then every day: “call Mum”" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "environment", "cause"),
    [
        (["memories", "--persona", "Nobody"], {}, "Nobody"),
        (["import", "no-such-file.jsonl"], {}, "no-such-file.jsonl"),
        (["memories"], {"COMPANION_CHAT__PROVIDER": "olama"}, "chat.provider"),
        (["recall", "--limit", "0"], {}, "1 or more"),
    ],
)
def test_failure_reports_cause_on_stderr(app_paths, arguments, environment, cause):
    result = run_cli(app_paths, *arguments, **environment)
    assert result.returncode != 0
    assert (result.stdout, cause in result.stderr, "Traceback" in result.stderr) == ("", True, False)


def test_locked_data_directory_is_rejected(app, app_paths):
    assert "already running" in run_cli(app_paths, "memories").stderr
