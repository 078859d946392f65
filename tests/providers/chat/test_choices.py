import math

import pytest

from companion.core.errors import ModelError, ModelErrorKind
from companion.core.ports import ChoiceQuestion, StreamEnd
from companion.providers.chat.choices import parse_probabilities
from companion.providers.manager import ModelManager
from tests.support.real_model import fetch_real_gguf
from tests.support.scripted_model import ScriptedModel
from tests.support.servers import MockResponse, ScriptedServer, make_chat_response, make_delta_chunk, make_sse_response

QUESTION = ChoiceQuestion(purpose="test", instructions="Is it a fruit?", examples=(("Pear", "Yes"), ("Oak", "No")))


@pytest.mark.parametrize(
    ("text", "first_tokens", "expected"),
    [
        ("Yes", (("Yes", 0.5), (" yes", 0.1), ("No", 0.2), ("Not", 0.2)), (0.75, 0.25)),
        ("**No**", (("**", 0.9), ("Yes", 0.1)), (0, 1)),
        ("yes.", (), (1, 0)),
        ("Nobody knows", (), (0, 0)),
        ("I see.", (("I", 0.9), ("Yes", 0.1)), (0, 0)),
    ],
)
def test_parse_probabilities(text, first_tokens, expected):
    probabilities = parse_probabilities(QUESTION.answers, text, StreamEnd(first_tokens=first_tokens))
    assert tuple(probabilities.values()) == pytest.approx(expected)


@pytest.mark.parametrize("accepts_logprobs", [True, False])
async def test_server_answers_with_or_without_log_probabilities(settings, app_paths, db, clock, accepts_logprobs):
    chunk = make_delta_chunk("stop", content="Yes")
    alternatives = [{"token": "Yes", "logprob": math.log(0.8)}, {"token": "No", "logprob": math.log(0.2)}]
    chunk["choices"][0]["logprobs"] = {"content": [{"top_logprobs": alternatives}]}
    rejection = MockResponse({"error": {"message": "logprobs is not supported"}}, 400)
    with ScriptedServer() as server:
        server.responses += [make_sse_response(chunk)] if accepts_logprobs else [rejection, make_chat_response("Yes")]
        settings.update_section("chat", provider="openai", url=f"{server.url}/v1", model="m", context=4096)
        manager = ModelManager(settings, app_paths, db, clock)
        probabilities = await manager.background.request_probabilities(QUESTION, "Plum")
        await manager.close()
    assert probabilities["Yes"] == pytest.approx(0.8 if accepts_logprobs else 1)
    assert [message["content"] for message in server.post_bodies[-1]["messages"][-3:]] == ["Oak", "No", "Plum"]


async def test_probe_is_cached_and_questions_obey_daily_cap(settings, app_paths, db, clock):
    model = ScriptedModel()
    model.choose_answer = lambda _: "Yes"
    client = ModelManager(settings, app_paths, db, clock, lambda _: model).background
    assert await client.can_judge()
    settings.update_section("background", daily_tokens=1)
    assert await client.can_judge()
    with pytest.raises(ModelError) as exc_info:
        await client.request_probabilities(QUESTION, "Plum")
    assert exc_info.value.error_kind is ModelErrorKind.CAP_REACHED


async def test_smallest_model_fails_probe(settings, app_paths, db, clock):
    settings.update_section("chat", model=str(fetch_real_gguf()))
    manager = ModelManager(settings, app_paths, db, clock)
    try:
        assert not await manager.background.can_judge()
    finally:
        await manager.close()
