"""Facade for conversations, their messages and their traces."""

from weakref import WeakSet

from companion.core.types.messages import Message
from companion.core.types.turns import TurnTrace
from companion.runtime.turn import traces, transcript
from companion.runtime.turn.conversation import Conversation, open_off_record
from companion.runtime.wiring.services import AppServices


class ChatFacade:
    def __init__(self, services: AppServices) -> None:
        self._services = services
        self._on_record: dict[int, Conversation] = {}
        self._off_record: WeakSet[Conversation] = WeakSet()

    @property
    def replying_persona_ids(self) -> set[int]:
        return {conversation.persona_id for conversation in self._conversations if conversation.is_replying}

    def open(self, persona_id: int) -> Conversation:
        if persona_id not in self._on_record:
            services = self._services
            self._on_record[persona_id] = Conversation(services, persona_id, services.db, services.events)
        return self._on_record[persona_id]

    async def open_off_record(self, persona_id: int) -> Conversation:
        """Open a conversation that recalls memories as usual but stores its messages in an in-memory database."""
        conversation = await open_off_record(self._services, persona_id)
        self._off_record.add(conversation)
        return conversation

    async def get_message(self, message_id: int) -> Message | None:
        return next(iter(await self._services.db.read(transcript.load_active_messages, [message_id])), None)

    async def list_imported_messages(
        self, chat_id: int, *, before: int | None = None, after: int | None = None, limit: int = 50
    ) -> list[Message]:
        return await self._services.db.read(transcript.load_imported_page, chat_id, before, after, limit)

    async def list_traces(self, persona_id: int, limit: int = 50) -> list[TurnTrace]:
        return await self._services.db.read(
            lambda db: traces.resolve_traces(db, traces.list_trace_rows(db, persona_id, limit))
        )

    async def stop_all_replies(self) -> None:
        for conversation in self._conversations:
            await conversation.stop_all_work()

    async def close(self) -> None:
        for conversation in self._conversations:
            await conversation.close()

    @property
    def _conversations(self) -> list[Conversation]:
        return [*self._on_record.values(), *self._off_record]
