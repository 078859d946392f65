"""Loads the chat preview at startup, before the rest of the runtime is imported."""

import asyncio

from companion.core.paths import AppPaths
from companion.core.types.messages import ChatPreview
from companion.store import preview as stored


async def load_chat_preview(paths: AppPaths, message_count: int) -> ChatPreview | None:
    return await asyncio.to_thread(stored.read_chat_preview, paths.database, message_count)
