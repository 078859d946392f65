from companion.core import reply_printer
from companion.core.ports import StreamEnd
from companion.core.reply_printer import ReplyPrinter
from companion.providers.reply_style import record_reply_style
from tests.support.command_line import run_cli
from tests.support.polling import wait_until
from tests.support.servers import ScriptedServer, make_chat_response


def test_chat_command_never_prints_reasoning_before_unpaired_tag(app_paths):
    with ScriptedServer() as server:
        server.routes["/v1/chat/completions"] = make_chat_response("Sam is ", "sad.", "</th", "ink>", "Hi", " there")
        model = {"COMPANION_CHAT__PROVIDER": "openai", "COMPANION_CHAT__URL": server.url, "COMPANION_CHAT__MODEL": "m"}
        result = run_cli(app_paths, "chat", stdin="Hello\nHello again\n", **model)
    assert result.stdout == "Hi there\nHi there\n", result.stderr


async def test_replies_stream_only_from_model_known_to_send_no_unpaired_tag(app, app_db):
    app.settings.update_section("chat", provider="openai", url="https://models.example", model="m")
    finishes = StreamEnd(truncated=True), StreamEnd(), StreamEnd(has_unpaired_tag=True), StreamEnd()
    for finish, expected in zip(finishes, (True, False, True, True), strict=True):
        await app_db.write(record_reply_style, app.settings.current.chat, finish)
        assert await app.models.may_retract_reply() is expected


async def test_buffered_text_is_printed_when_server_pauses(monkeypatch):
    monkeypatch.setattr(reply_printer, "PAUSE_SECONDS", 0.01)
    output = []
    printer = ReplyPrinter(output.append)
    printer.is_buffering = True
    printer.update_text("Hi")
    assert output == []
    await wait_until(lambda: output)
    printer.update_text("Hi there")
    printer.end_reply()
    assert "".join(output) == "Hi there\n"
