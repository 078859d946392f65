"""Base class for the OpenAI and Anthropic SDK clients: transport, error translation and model listing."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from companion.core.errors import ModelError, ModelErrorKind
from companion.providers.addresses import is_loopback
from companion.providers.chat.context_probe import FALLBACK_CONTEXT_SIZE, parse_context_size, probe_context_size
from companion.providers.chat.server_model import DEFAULT_CONTEXT_LIMIT, ServerModel
from companion.providers.server_errors import ServerResponseError, make_unreachable_error

LIST_TIMEOUT_SECONDS = 20


class SdkModel(ServerModel):
    def _build_sdk_client(self, sdk: Any, client_class: Any) -> Any:
        import httpx2

        self._sdk = sdk
        options = self._build_http_options()
        self._http = httpx2.AsyncClient(**options)
        # A request hook sets the real key. SDK retries are disabled because they would repeat out-of-credit errors.
        return client_class(
            api_key="none", base_url=self._base_url, http_client=self._http, max_retries=0, timeout=self._http.timeout
        )

    @contextmanager
    def _translate_client_errors(self) -> Iterator[None]:
        import httpx2

        try:
            yield
        except self._sdk.APIStatusError as error:
            raise ServerResponseError(error.status_code, error.body, error.response.headers) from None
        except (self._sdk.APIConnectionError, httpx2.HTTPError):
            raise make_unreachable_error(self._host) from None
        except self._sdk.APIError as error:
            raise ServerResponseError(200, error.body or error.message) from None

    async def _fetch_model_entries(self) -> list[dict[str, Any]]:
        page = await self._client.models.list(timeout=LIST_TIMEOUT_SECONDS)
        return [entry.to_dict(warnings=False) for entry in page.data]

    async def _fetch_model_names(self) -> list[str]:
        return [str(entry["id"]) for entry in await self._fetch_model_entries()]

    async def _fetch_context_size(self) -> int:
        self_hosted = self._base_url.startswith("http:") or is_loopback(self._base_url)
        root_url = self._base_url.removesuffix("/v1")
        if self_hosted and (size := await probe_context_size(self._http, root_url, self._model)):
            return size
        try:
            with self._normalize_errors():
                entry = next((item for item in await self._fetch_model_entries() if item.get("id") == self._model), {})
        except (ServerResponseError, ModelError) as error:
            if isinstance(error, ModelError) and error.error_kind is ModelErrorKind.UNREACHABLE:
                raise
            # Some servers have no model list, and some keys lack permission to read it.
            entry = {}
        default_size = FALLBACK_CONTEXT_SIZE if self_hosted else DEFAULT_CONTEXT_LIMIT
        return parse_context_size(entry) or self._configured_context or default_size

    async def _raise_on_json_body(self, response: Any) -> None:
        """Raise if `response` is JSON: LM Studio and older llama.cpp send errors with status 200."""
        if "application/json" in response.headers.get("content-type", ""):
            await response.aread()
            raise ServerResponseError(200, response.json())
