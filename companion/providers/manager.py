"""Opens and closes chat models as the settings change, and records their token usage."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Hashable
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from dataclasses import replace
from datetime import date

from companion.core.clock import Clock
from companion.core.errors import CompanionError
from companion.core.paths import AppPaths
from companion.core.ports import ChatModel, ChatRequest, StreamEnd, StreamRestart, StructuredClient
from companion.core.settings.file import SettingsFile
from companion.core.settings.models import ModelSettings, Provider
from companion.core.text import estimate_tokens
from companion.core.types.locality import Locality
from companion.providers.chat.structured import ScheduledStructuredClient
from companion.providers.factory import create_chat_model
from companion.providers.keys import ApiKeyStore
from companion.providers.locality import get_address_locality, probe_locality
from companion.providers.priority import PriorityScheduler
from companion.providers.reply_style import record_reply_style
from companion.providers.usage import check_daily_cap, record_usage
from companion.store.database import Database

ChatModelFactory = Callable[[ModelSettings], ChatModel]


class ModelManager:
    def __init__(
        self,
        settings: SettingsFile,
        paths: AppPaths,
        db: Database,
        clock: Clock,
        make_model: ChatModelFactory | None = None,
    ) -> None:
        self.keys = ApiKeyStore()
        self.temporary_model = ""
        """The id of a built-in model to use in this run while the settings name none."""
        self._settings = settings
        self._paths = paths
        self._db = db
        self._clock = clock
        self._make_model = make_model
        self._open_models: dict[ModelSettings, ChatModel] = {}
        self._reference_counts: Counter[ModelSettings] = Counter()
        self._context_sizes: dict[ModelSettings, int] = {}
        self._probe_results: dict[Hashable, bool] = {}
        self._localities: dict[ModelSettings, Locality] = {}
        self._scheduler = PriorityScheduler()
        self.foreground = self._create_structured_client(lambda: self._chat_choice, background=False)
        self.background = self._create_structured_client(lambda: self._background_choice, background=True)

    @property
    def locality(self) -> Locality:
        """The locality of the chat model or the background model, whichever is more exposed."""
        return max(map(self.get_locality, (self._chat_choice, self._background_choice)))

    @property
    def is_background_local(self) -> bool:
        """Whether the background model is known to run on this computer."""
        return self.get_locality(self._background_choice) is Locality.LOCAL

    @property
    def is_configured(self) -> bool:
        chat = self._chat_choice
        return bool(chat.model or chat.provider is not Provider.BUILTIN or self._make_model)

    @property
    def today(self) -> date:
        return self._clock.now().astimezone(self._clock.get_timezone()).date()

    @property
    def cached_context_size(self) -> int | None:
        """The chat model's context size, or None if it has not been queried yet."""
        return self._context_sizes.get(_get_identity(self._chat_choice))

    def get_locality(self, choice: ModelSettings) -> Locality:
        return self._localities.get(_get_identity(choice), get_address_locality(choice))

    async def refresh_localities(self) -> bool:
        """Probe the selected models, and return whether the locality of either changed."""
        identities = {_get_identity(self._chat_choice), _get_identity(self._background_choice)}
        localities = {identity: await probe_locality(identity, self.keys) for identity in identities}
        has_changed = any(self.get_locality(identity) is not locality for identity, locality in localities.items())
        self._localities = localities
        return has_changed

    async def get_chat_model(self, record: bool = True) -> ChatModel:
        return self.get_metered_model(self._chat_choice, "chat" if record else None)

    def get_metered_model(self, choice: ModelSettings, purpose: str | None) -> ChatModel:
        """Return a model whose usage is recorded under `purpose`, or not recorded if `purpose` is None."""
        return _MeteredModel(self, choice, purpose)

    def pause_background(self) -> AbstractAsyncContextManager[None]:
        """Return a context manager that cancels background requests and retries them after it exits."""
        return self._scheduler.preempt_background()

    async def release_unused(self) -> None:
        """Close each model that is neither selected in the settings nor serving a request."""
        selected = {_get_identity(self._chat_choice), _get_identity(self._background_choice)}
        await self._close_models(lambda key: key not in selected and not self._reference_counts[key])

    async def unload_model(self, model_id: str) -> None:
        """Stop the built-in model `model_id` immediately. Windows cannot delete its file while it runs."""
        await self._close_models(lambda key: key.provider is Provider.BUILTIN and key.model == model_id)

    async def close(self) -> None:
        await self._close_models(lambda _: True)

    @property
    def _chat_choice(self) -> ModelSettings:
        chat = self._settings.current.chat
        if self.temporary_model and chat.provider is Provider.BUILTIN and not chat.model:
            return chat.model_copy(update={"model": self.temporary_model})
        return chat

    @property
    def _background_choice(self) -> ModelSettings:
        settings = self._settings.current
        return settings.background if settings.background.model else self._chat_choice

    async def _close_models(self, predicate: Callable[[ModelSettings], bool]) -> None:
        if identities := list(filter(predicate, self._open_models)):
            await asyncio.shield(asyncio.gather(*(self._open_models.pop(key).close() for key in identities)))

    @asynccontextmanager
    async def acquire_model(self, choice: ModelSettings) -> AsyncIterator[ChatModel]:
        identity = _get_identity(choice)
        self._reference_counts[identity] += 1
        try:
            await self.release_unused()
            if identity not in self._open_models:
                self._open_models[identity] = (self._make_model or self._create_model)(identity)
            yield self._open_models[identity]
        finally:
            self._reference_counts[identity] -= 1
            await self.release_unused()

    def _create_structured_client(self, get_choice: Callable[[], ModelSettings], background: bool) -> StructuredClient:
        return ScheduledStructuredClient(
            lambda purpose: self.get_metered_model(get_choice(), purpose),
            self._scheduler,
            lambda: self._db.read(check_daily_cap, self.today, self._settings.current.background),
            background,
            lambda: _get_identity(get_choice()),
            self._probe_results,
        )

    def _create_model(self, choice: ModelSettings) -> ChatModel:
        return create_chat_model(choice, self._paths.models, self.keys)

    async def _record_usage(self, choice: ModelSettings, purpose: str, request: ChatRequest, usage: StreamEnd) -> None:
        await self._db.write(record_usage, self.today, purpose, request.background, usage, choice)


class _MeteredModel:
    def __init__(self, models: ModelManager, choice: ModelSettings, purpose: str | None) -> None:
        self._models = models
        self._choice = choice
        self._purpose = purpose

    async def get_context_size(self) -> int:
        async with self._models.acquire_model(self._choice) as model:
            size = self._models._context_sizes[_get_identity(self._choice)] = await model.get_context_size()
        return size

    async def stream_reply(self, request: ChatRequest) -> AsyncGenerator[str | StreamRestart | StreamEnd, None]:
        text, choice = "", self._choice
        finish: StreamEnd | None = None
        # A hosted service bills for the prompt even if the request is cancelled.
        is_billed = self._models.get_locality(choice) is Locality.REMOTE
        try:
            async with self._models.acquire_model(choice) as model, aclosing(model.stream_reply(request)) as chunks:
                async for chunk in chunks:
                    if isinstance(chunk, StreamEnd):
                        finish = chunk
                    else:
                        text += chunk if isinstance(chunk, str) else ""
                        yield chunk
        except CompanionError:
            is_billed = False
            raise
        finally:
            if self._purpose and (finish or text or is_billed):
                usage = _estimate_missing_usage(finish or StreamEnd(), request, text)
                await self._models._record_usage(choice, self._purpose, request, usage)
        if finish:
            if self._purpose == "chat" and choice.provider is not Provider.BUILTIN:
                await self._models._db.write(record_reply_style, choice, finish)
            yield finish

    async def close(self) -> None:
        await self._models.release_unused()


def _get_identity(choice: ModelSettings) -> ModelSettings:
    """Return the fields of `choice` that identify a client. Prices are excluded: they need no new connection."""
    return ModelSettings(provider=choice.provider, url=choice.url, model=choice.model, context=choice.context)


def _estimate_missing_usage(finish: StreamEnd, request: ChatRequest, text: str) -> StreamEnd:
    """Estimate the token counts missing from `finish`, so that the daily cap applies to every server."""
    return replace(
        finish,
        prompt_tokens=finish.prompt_tokens or sum(estimate_tokens(message.text) for message in request.messages),
        reply_tokens=finish.reply_tokens or estimate_tokens(text),
    )
