import asyncio
import inspect
import time


async def wait_until(condition, timeout=30):
    """Poll `condition` (sync or async) and return its first truthy result. Fails after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while True:
        result = condition()
        if inspect.isawaitable(result):
            result = await result
        if result:
            return result
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.01)
