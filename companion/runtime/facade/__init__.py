"""One facade per feature. Also exports the types of the stateful objects that facades return to the UI."""

from companion.runtime.turn.conversation import Conversation, ConversationEvent
from companion.voice.sentence_stream import SentenceStream

__all__ = ["Conversation", "ConversationEvent", "SentenceStream"]
