import asyncio
from datetime import date, timedelta, timezone

import pytest

from companion.core.errors import ModelError, ModelErrorKind
from companion.core.ports import StreamEnd
from companion.providers.manager import ModelManager
from companion.providers.usage import list_usage_since
from tests.providers.chat_helpers import SkyResponse, get_reply
from tests.support.polling import wait_until
from tests.support.scripted_model import ScriptedModel

BLUE_RESPONSE = {"colour": "blue"}


class CloseTrackingModel(ScriptedModel):
    closed = False

    async def close(self):
        self.closed = True


@pytest.fixture
def fakes():
    models_by_name = {name: CloseTrackingModel() for name in ("", "other")}
    for model in models_by_name.values():
        model.default_structured_response = [BLUE_RESPONSE, StreamEnd(prompt_tokens=900, reply_tokens=100)]
    return models_by_name


@pytest.fixture
def manager(settings, app_paths, db, clock, fakes):
    return ModelManager(settings, app_paths, db, clock, lambda choice: fakes[choice.model])


def request_sky(client):
    return client.request_response("sky", "Describe it.", "Blue.", SkyResponse, 50)


async def test_turn_preempts_background_request_and_retries_it(manager, fakes):
    fakes[""].structured_responses.append(asyncio.Event())
    request_task = asyncio.create_task(request_sky(manager.background))
    await wait_until(lambda: fakes[""].requests)
    async with manager.pause_background():
        later_task = asyncio.create_task(request_sky(manager.background))
        await get_reply(await manager.get_chat_model())
        assert [request.background for request in fakes[""].requests] == [True, False]
    assert await request_task == await later_task == SkyResponse(colour="blue")


async def test_cancelled_background_request_is_not_retried(manager, fakes):
    fakes[""].structured_responses.append(asyncio.Event())
    request_task = asyncio.create_task(request_sky(manager.background))
    await wait_until(lambda: fakes[""].requests)
    async with manager.pause_background():
        request_task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await request_task
    assert len(fakes[""].requests) == 1


@pytest.mark.parametrize("response", ["Blue, I think", {"colour": "red"}, [BLUE_RESPONSE, StreamEnd(truncated=True)]])
async def test_invalid_structured_response_raises_model_error(manager, fakes, response):
    fakes[""].structured_responses.append(response)
    with pytest.raises(ModelError) as exc_info:
        await request_sky(manager.background)
    assert exc_info.value.error_kind is ModelErrorKind.INVALID_RESPONSE


async def test_json_in_code_fence_is_parsed(manager, fakes):
    fakes[""].structured_responses.append('Here:\n```json\n{"colour": "green"}\n```')
    assert (await request_sky(manager.foreground)).colour == "green"


async def test_background_model_is_used_only_when_its_name_is_set(manager, fakes, settings):
    settings.update_section("background", provider="anthropic", url="https://hosted.example")
    await request_sky(manager.background)
    assert (len(fakes[""].requests), manager.is_background_local) == (1, True)
    settings.update_section("background", model="other")
    await request_sky(manager.background)
    await request_sky(manager.foreground)
    assert (len(fakes[""].requests), len(fakes["other"].requests), manager.is_background_local) == (2, 1, False)


def test_local_background_model_is_local_beside_hosted_chat_model(manager, settings):
    settings.update_section("chat", provider="anthropic", model="hosted")
    assert not manager.is_background_local
    settings.update_section("background", provider="builtin", model="local.gguf")
    assert manager.is_background_local


async def test_replaced_model_is_closed_after_its_stream_ends(manager, fakes, settings):
    fakes[""].replies.append(["One", resume_event := asyncio.Event(), " two"])
    reply_task = asyncio.create_task(get_reply(await manager.get_chat_model()))
    await wait_until(lambda: fakes[""].requests)
    settings.update_section("chat", model="other")
    await get_reply(await manager.get_chat_model())
    assert not fakes[""].closed
    resume_event.set()
    assert await reply_task == "One two"
    assert (fakes[""].closed, fakes["other"].closed) == (True, False)


async def test_usage_is_aggregated_by_local_day_with_cost(manager, db, settings, clock):
    clock.timezone = timezone(timedelta(hours=13))
    settings.update_section("chat", prompt_price=2, reply_price=10)
    await request_sky(manager.background)
    await request_sky(manager.background)
    await get_reply(await manager.get_chat_model())
    await get_reply(await manager.get_chat_model(record=False))
    chat_usage, sky_usage = await db.read(list_usage_since, date.min)
    assert (sky_usage.day, sky_usage.requests, sky_usage.total_tokens, sky_usage.cost) == (
        date(2026, 6, 11),
        2,
        2000,
        pytest.approx(0.0056),
    )
    assert (chat_usage.purpose, chat_usage.requests) == ("chat", 1)
    assert chat_usage.prompt_tokens > 0 < chat_usage.reply_tokens


@pytest.mark.parametrize("cap", [{"daily_tokens": 1000}, {"daily_cost": 0.0005}])
async def test_daily_cap_blocks_only_background_requests_until_next_day(manager, settings, clock, cap):
    settings.update_section("chat", prompt_price=1)
    settings.update_section("background", **cap)
    await request_sky(manager.foreground)
    await request_sky(manager.background)
    with pytest.raises(ModelError) as exc_info:
        await request_sky(manager.background)
    assert exc_info.value.error_kind is ModelErrorKind.CAP_REACHED
    assert await request_sky(manager.foreground)
    assert await get_reply(await manager.get_chat_model())
    clock.advance(days=1)
    assert await request_sky(manager.background)
