import pytest

from companion.core.types.messages import Role
from companion.store import message_tree
from ui.chat.pane import ChatPane


@pytest.fixture
def chat_pane(window):
    return window.findChild(ChatPane)


@pytest.fixture
def add_messages(app_db, robin_id):
    """A function that stores `texts` without running turns and returns their ids. The last message is the persona's."""

    def append_messages(tx, texts):
        roles = [Role.USER if (len(texts) - index) % 2 == 0 else Role.PERSONA for index in range(len(texts))]
        return [
            message_tree.append_message(tx, robin_id, role, text).id for role, text in zip(roles, texts, strict=True)
        ]

    return lambda texts: app_db.write(append_messages, list(texts))
