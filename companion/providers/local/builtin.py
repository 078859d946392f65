"""The built-in chat model: llama.cpp in a child process, protected by a random API key."""

import asyncio
import secrets
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path
from typing import Any

from companion.core.child_process import ChildProcess
from companion.core.errors import ModelError, ModelErrorKind
from companion.core.i18n import tr
from companion.core.ports import ChatRequest, StreamEnd, StreamRestart
from companion.core.settings.models import ModelSettings, Provider
from companion.providers.chat.openai_compatible import OpenAIModel
from companion.providers.local.backends import list_backends
from companion.providers.local.catalogue import find_catalogue_model, get_model_path
from companion.providers.local.llama_server import BACKGROUND_SLOT, CHAT_SLOT, start_server
from companion.providers.local.processor import check_instruction_set

CUSTOM_MODEL_CONTEXT_SIZE = 8192


class BuiltinModel:
    def __init__(self, choice: ModelSettings, models_directory: Path) -> None:
        entry = find_catalogue_model(choice.model)
        self._name = choice.model
        self._model_path = get_model_path(entry, models_directory) if entry else Path(choice.model).expanduser()
        self._context_size = choice.context or (entry.context if entry else CUSTOM_MODEL_CONTEXT_SIZE)
        self._backends = list_backends()
        self._start_lock = asyncio.Lock()
        self._key = ""
        self._child: ChildProcess | None = None
        self._client: LlamaClient | None = None

    async def get_context_size(self) -> int:
        return await (await self._ensure_started()).get_context_size()

    async def stream_reply(self, request: ChatRequest) -> AsyncGenerator[str | StreamRestart | StreamEnd, None]:
        client = await self._ensure_started()
        try:
            async with aclosing(client.stream_reply(request)) as chunks:
                async for chunk in chunks:
                    yield chunk
        except ModelError as error:
            if error.error_kind is not ModelErrorKind.UNREACHABLE:
                raise
            if client is self._client:
                await self.close()
                self._backends = self._backends[1:] or self._backends
            check_instruction_set()
            raise ModelError(
                tr("The built-in model stopped unexpectedly."),
                tr("Try again. If it keeps happening, close other programs or choose a smaller model."),
                ModelErrorKind.UNREACHABLE,
            ) from error

    async def close(self) -> None:
        child, client, self._child, self._client = self._child, self._client, None, None
        if child:
            await child.kill()
        if client:
            await client.close()

    async def _ensure_started(self) -> "LlamaClient":
        """Start the server if needed. Cancelling the caller does not interrupt model loading."""
        async with self._start_lock:
            if self._child and not self._child.is_alive:
                await self.close()
            while not self._client:
                if not self._child:
                    self._check_model_file()
                    self._key = secrets.token_urlsafe()
                    arguments = str(self._model_path), self._context_size, self._key, self._backends[0]
                    self._child = ChildProcess(start_server, *arguments)
                try:
                    self._client = LlamaClient(await self._child.get_result(), self._context_size, self._key)
                except ChildProcessError as error:
                    was_closed = self._child is None
                    await self.close()
                    if was_closed or len(self._backends) == 1:
                        raise self._make_load_error() from error
                    del self._backends[0]
            return self._client

    def _make_load_error(self) -> ModelError:
        check_instruction_set()
        return ModelError(
            tr("The model in {file} can't be loaded.").format(file=self._model_path.name),
            tr(
                "The file may be damaged, not a chat model, or too large for this computer's memory. "
                "Download it again or choose another model in Settings."
            ),
            ModelErrorKind.NOT_CONFIGURED,
        )

    def _check_model_file(self) -> None:
        if not self._name:
            message = tr("No chat model is set up yet.")
        elif not self._model_path.is_file():
            message = tr("The model {name} is not on this computer.").format(name=self._name)
        else:
            return
        raise ModelError(message, tr("Download or choose one in Settings."), ModelErrorKind.NOT_CONFIGURED)


class LlamaClient(OpenAIModel):
    enforces_schema = True

    def __init__(self, url: str, context_size: int, key: str) -> None:
        async def get_key(_: str) -> str:
            return key

        settings = ModelSettings(provider=Provider.OPENAI, url=url, model="builtin", context=context_size)
        super().__init__(settings, get_key)

    def _build_extra_body(self, request: ChatRequest) -> dict[str, Any]:
        is_structured = bool(request.schema or request.choices)
        sampling = {"temperature": 0.2} if is_structured else {}
        # The first token decides a choice, and each further token costs a forward pass.
        overrides = {"max_tokens": 1, "temperature": 0} if request.choices and not self._uses_reasoning else {}
        return (
            {
                "id_slot": BACKGROUND_SLOT if request.background or is_structured else CHAT_SLOT,
                "chat_template_kwargs": {"enable_thinking": False},
                # The server detects a disconnect only on a write. This option makes it write after every batch.
                "return_progress": True,
            }
            | sampling
            | overrides
        )
