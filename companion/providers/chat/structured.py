"""Structured-output requests, whose responses are validated against a pydantic schema or a set of answers."""

from collections.abc import Awaitable, Callable, Hashable
from contextlib import aclosing
from dataclasses import dataclass

from pydantic import ValidationError

from companion.core.errors import ModelError
from companion.core.i18n import tr
from companion.core.ports import ChatModel, ChatRequest, ChoiceQuestion, PromptMessage, ResponseT, StreamEnd
from companion.providers.chat.choices import build_choice_request, parse_probabilities, run_probe
from companion.providers.priority import PriorityScheduler


@dataclass(frozen=True)
class ScheduledStructuredClient:
    """A foreground request preempts background requests, which are retried later and obey `check_daily_cap`."""

    get_model: Callable[[str], ChatModel]
    scheduler: PriorityScheduler
    check_daily_cap: Callable[[], Awaitable[None]]
    background: bool
    get_identity: Callable[[], Hashable]
    probe_results: dict[Hashable, bool]
    """Whether the model with each identity passed the probe."""

    async def get_context_size(self) -> int:
        return await self.get_model("").get_context_size()

    async def request_response(
        self, purpose: str, instructions: str, input_text: str, schema: type[ResponseT], max_tokens: int
    ) -> ResponseT:
        messages = PromptMessage("system", instructions), PromptMessage("user", input_text)
        request = ChatRequest(
            messages=messages, max_tokens=max_tokens, schema=schema.model_json_schema(), background=self.background
        )

        return _parse_response(schema, *await self._send_request(purpose, request))

    async def request_probabilities(self, question: ChoiceQuestion, input_text: str) -> dict[str, float]:
        request = build_choice_request(question, input_text, self.background)
        return parse_probabilities(question.answers, *await self._send_request(question.purpose, request))

    async def can_judge(self) -> bool:
        identity = self.get_identity()
        if identity not in self.probe_results:
            self.probe_results[identity] = await run_probe(self.request_probabilities)
        return self.probe_results[identity]

    async def _send_request(self, purpose: str, request: ChatRequest) -> tuple[str, StreamEnd]:
        async def send_once() -> tuple[str, StreamEnd]:
            if self.background:
                await self.check_daily_cap()
            return await collect_response(self.get_model(purpose), request)

        if self.background:
            return await self.scheduler.run_when_idle(send_once)
        async with self.scheduler.preempt_background():
            return await send_once()


async def collect_response(model: ChatModel, request: ChatRequest) -> tuple[str, StreamEnd]:
    text, finish = "", StreamEnd(truncated=True)
    async with aclosing(model.stream_reply(request)) as chunks:
        async for chunk in chunks:
            if isinstance(chunk, str):
                text += chunk
            elif isinstance(chunk, StreamEnd):
                finish = chunk
            else:
                text = ""
    return text, finish


def _parse_response(schema: type[ResponseT], text: str, finish: StreamEnd) -> ResponseT:
    advice = tr("A larger model may do better.")
    if finish.truncated:
        raise ModelError(tr("The model's answer was cut off."), advice)
    try:
        # A server that cannot enforce a schema often wraps the object in a code fence or in prose.
        return schema.model_validate_json(text[text.find("{") : text.rfind("}") + 1])
    except ValidationError:
        # The ValidationError quotes the response, which must not be logged.
        raise ModelError(tr("The model's answer was not in the form that was asked for."), advice) from None
