"""HTTP options that stop a vendor SDK from sending extra headers or contacting another host, and bound its input."""

from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import aclosing
from typing import Any

from companion.core.errors import ModelError
from companion.core.i18n import tr

MAX_RESPONSE_BYTES = 64 << 20
_ALLOWED_HEADERS = {"host", "accept", "accept-encoding", "connection", "content-length", "content-type", "user-agent"}


def build_client_options(
    is_local: bool, sdk_headers: Collection[str], get_headers: Callable[[], Mapping[str, str]]
) -> dict[str, Any]:
    """Return httpx options that drop headers outside `sdk_headers` and add `get_headers()` to requests."""

    async def rewrite_headers(request: Any) -> None:
        # The SDKs read keys and headers from the environment, regardless of the target host.
        for name in set(request.headers).difference(_ALLOWED_HEADERS, sdk_headers):
            del request.headers[name]
        request.headers.update(get_headers())

    async def limit_body_size(response: Any) -> None:
        iter_chunks = response.aiter_bytes

        async def iter_limited_chunks(*arguments: Any, **options: Any) -> AsyncIterator[bytes]:
            byte_count = 0
            async with aclosing(iter_chunks(*arguments, **options)) as chunks:
                async for chunk in chunks:
                    if (byte_count := byte_count + len(chunk)) > MAX_RESPONSE_BYTES:
                        raise ModelError(tr("The server's answer was too large, and was cut off."), tr("Try again."))
                    yield chunk

        # Every way of reading a response goes through this method, after decompression.
        response.aiter_bytes = iter_limited_chunks

    hooks = {"request": [rewrite_headers], "response": [limit_body_size]}
    # A redirect, or a proxy for a local server, would send the user's text to a host that they didn't configure.
    return {"follow_redirects": False, "trust_env": not is_local, "event_hooks": hooks}
