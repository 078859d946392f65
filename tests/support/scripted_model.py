"""A fake chat model that returns scripted responses."""

import asyncio
import json
import re
from collections import deque

from companion.core.ports import StreamEnd, StreamRestart
from companion.providers.chat.choices import PROBE_CASES


class ScriptedModel:
    """Each request pops `replies` (or `structured_responses` if it has a schema), falling back to the default.

    An entry is a string, a dict (sent as JSON), an exception to raise, an asyncio.Event to wait for, a StreamEnd, a
    StreamRestart, a list of those, or a function from the request to any of those.

    Requests with `choices` are recorded in `choice_requests`. While `choose_answer` is None, the model fails the probe
    of `can_judge`, whose result is cached. Otherwise it passes, and `choose_answer(request)` returns an entry or a dict
    of probabilities by answer.
    """

    def __init__(self, context_size=8192):
        self.context_size = context_size
        self.replies = deque()
        self.structured_responses = deque()
        self.default_reply = "I see."
        self.default_structured_response = {}
        self.requests = []
        self.choose_answer = None
        self.choice_requests = []

    @property
    def last_prompt(self):
        """The concatenated messages of the latest request without a schema."""
        request = next(request for request in reversed(self.requests) if request.schema is None)
        return "\n".join(message.text for message in request.messages)

    async def get_context_size(self):
        return self.context_size

    async def stream_reply(self, request):
        roles = [message.role for message in request.messages]
        assert roles == ["system", *["user", "assistant"] * (len(roles) // 2 - 1), "user"], "roles must alternate"
        entry = self._get_choice_entry(request) if request.choices else self._pop_entry(request)
        stream_end = StreamEnd()
        for step in entry if isinstance(entry, list) else [entry]:
            if isinstance(step, Exception):
                raise step
            if isinstance(step, asyncio.Event):
                await step.wait()
            elif isinstance(step, StreamEnd):
                stream_end = step
            elif isinstance(step, StreamRestart):
                yield step
            else:
                for chunk in re.findall(r"\s*\S+|\s+", step if isinstance(step, str) else json.dumps(step)):
                    yield chunk
                    await asyncio.sleep(0)
        yield stream_end

    async def close(self):
        pass

    def _pop_entry(self, request):
        self.requests.append(request)
        script, default = (
            (self.structured_responses, self.default_structured_response)
            if request.schema
            else (self.replies, self.default_reply)
        )
        entry = script.popleft() if script else default
        return entry(request) if callable(entry) else entry

    def _get_choice_entry(self, request):
        if self.choose_answer is None:
            return "I see."
        if probe_answer := PROBE_CASES.get(request.messages[-1].text):
            return probe_answer
        self.choice_requests.append(request)
        entry = self.choose_answer(request)
        if isinstance(entry, dict):
            return [max(entry, key=entry.get), StreamEnd(first_tokens=tuple(entry.items()))]
        return entry
