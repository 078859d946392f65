import asyncio

from tests.support.polling import wait_until


async def test_abandoned_async_generator_is_closed_on_loop():
    close_calls = []

    async def generate_items():
        try:
            yield 1
        finally:
            await asyncio.sleep(0.01)
            close_calls.append(True)

    assert await anext(generate_items()) == 1
    await wait_until(lambda: close_calls, 5)
