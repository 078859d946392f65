from datetime import UTC

import pytest

from companion.core.request_wording import describe_result


class ChatDriver:
    def __init__(self, app, persona_id):
        self.app = app
        self.conversation = app.chat.open(persona_id)
        self.message_id = None

    async def send_message(self, text):
        """Run a turn and return the descriptions of the results under the user's message."""
        self.message_id = (await self.conversation.send_message(text)).id
        return await self.describe_results(self.message_id)

    async def list_results(self, message_id):
        await self.conversation.wait_until_idle()
        await self.conversation.wait_for_reviews()
        (message,) = await self.conversation.get_messages([message_id])
        return message.request_results

    async def describe_results(self, message_id):
        return [describe_result(result, UTC) for result in await self.list_results(message_id)]

    async def list_memories(self):
        entries = await self.app.memories.list_live_memories(self.conversation.persona_id)
        return sorted((entry.memory for entry in entries), key=lambda memory: memory.text)

    async def list_memory_texts(self):
        return [memory.text for memory in await self.list_memories()]

    async def list_reminders(self):
        reminders = await self.app.proactive.list_reminders(self.conversation.persona_id)
        return [f"{reminder.due:%d %H:%M} {reminder.text}" for reminder in reminders]


@pytest.fixture
def chat(app, robin_id):
    return ChatDriver(app, robin_id)
