"""Fixtures that run the whole app on an injected clock, starting Wednesday 10 June 2026 at 12:00 UTC."""

from datetime import timedelta

import pytest

from companion.core.types.proactive import ProactiveMessageSent


def is_proactive_request(request):
    return "already_told" in request.schema["properties"]


class ProactiveSimulation:
    def __init__(self, app, open_app, clock, persona_id):
        self.clock = clock
        self.persona_id = persona_id
        self.sent_messages = []
        """The `(time, text)` of each proactive message."""
        self._open_app = open_app
        self._attach_app(app)

    def _attach_app(self, app):
        self.app = app
        app.events.subscribe(
            ProactiveMessageSent, lambda event: self.sent_messages.append((self.clock.now(), event.text))
        )

    async def send_message(self, text):
        chat = self.app.chat.open(self.persona_id)
        message = await chat.send_message(text)
        await chat.wait_until_idle()
        return message

    async def advance_time(self, step=timedelta(hours=1), **duration):
        end = self.clock.now() + timedelta(**duration)
        while self.clock.now() < end:
            self.clock.time = min(end, self.clock.now() + step)
            await self.app.run_pending_work()

    async def restart_app(self, **downtime):
        await self.app.close()
        self.clock.advance(**downtime)
        self._attach_app(await self._open_app())
        await self.app.run_pending_work()

    async def list_outcomes(self):
        return [decision.verdict for decision in await self.app.proactive.list_decisions(self.persona_id, 1000)]


@pytest.fixture
def simulation(runner, app, open_app, clock, robin_id, model):
    model.default_structured_response = lambda request: (
        {"already_told": False, "message": "How did it go?"} if is_proactive_request(request) else {}
    )
    runner.run(app.proactive.set_enabled(robin_id, True))
    return ProactiveSimulation(app, open_app, clock, robin_id)
