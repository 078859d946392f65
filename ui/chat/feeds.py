"""Message sources for the transcript: a live conversation or an imported chat."""

from collections.abc import Sequence
from dataclasses import dataclass

from companion.core.errors import InputError
from companion.core.i18n import tr
from companion.core.types.messages import Message
from companion.core.types.personas import Persona
from companion.runtime.app import Companion
from companion.runtime.facade import Conversation
from companion.runtime.facade.chat import ChatFacade


@dataclass(eq=False)
class LiveFeed:
    persona: Persona
    conversation: Conversation
    read_only: bool = False

    async def load_page(self, limit: int, *, before: int | None = None, after: int | None = None) -> list[Message]:
        return await self.conversation.list_messages(before=before, after=after, limit=limit)

    async def find_first(self, ids: Sequence[int]) -> Message | None:
        """Return the earliest message in `ids` that still exists."""
        return next(iter(await self.conversation.get_messages(ids)), None)


@dataclass
class ImportedFeed:
    persona: Persona
    chat: ChatFacade
    chat_id: int
    read_only: bool = True

    async def load_page(self, limit: int, *, before: int | None = None, after: int | None = None) -> list[Message]:
        return await self.chat.list_imported_messages(self.chat_id, before=before, after=after, limit=limit)

    async def find_first(self, ids: Sequence[int]) -> Message | None:
        for message_id in ids:
            if message := await self.chat.get_message(message_id):
                return message
        return None


MessageFeed = LiveFeed | ImportedFeed


async def locate_message(app: Companion, live_feed: LiveFeed, message_id: int) -> tuple[MessageFeed, Message]:
    """Return the message and the feed that contains it. Any feed other than `live_feed` is read-only."""
    if message := await app.chat.get_message(message_id):
        if not message.in_history and message.chat_id:
            return ImportedFeed(live_feed.persona, app.chat, message.chat_id), message
        if await live_feed.find_first([message_id]):
            return live_feed, message
        for persona in await app.personas.list_personas():
            feed = LiveFeed(persona, app.chat.open(persona.id), read_only=True)
            if await feed.find_first([message_id]):
                return feed, message
    raise InputError(tr("That message is no longer in the chat."))
