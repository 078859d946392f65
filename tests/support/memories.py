"""Inserts messages and memories into a database through the app's own write functions."""

from sqlmodel import select

from companion.core.types.memories import Evidence, Memory, MemoryKind, MemoryOrigin, NewMemory
from companion.core.types.messages import Role
from companion.memory.policy import MemoryPolicy
from companion.memory.writing.writer import store_memory
from companion.store import message_tree
from companion.store.tables.memories import MemoryRow
from companion.store.tables.messages import MessageRow

DEFAULT_POLICY = MemoryPolicy(hot_tokens=800, ask_first=False)


async def insert_message(db, persona_id, text, role=Role.USER):
    """Append a message that detection skips, and return its id."""

    def append_row(tx):
        row = message_tree.append_message(tx, persona_id, role, text)
        row.noticed = True
        return row.id

    return await db.write(append_row)


async def insert_memory(
    db, persona_id, text, *, policy=DEFAULT_POLICY, supersedes=None, refines=None, quote=None, **fields
):
    """Store a memory and return its id, or None. Without `evidence`, first insert a user message to cite."""
    if "evidence" not in fields:
        fields["evidence"] = (
            Evidence(quote=quote or text, message_id=await insert_message(db, persona_id, quote or text)),
        )

    def store_row(tx):
        values = {"kind": MemoryKind.FACT, "origin": MemoryOrigin.EXTRACTED, "said_at": tx.now} | fields
        new_memory = NewMemory(persona_id=persona_id, text=text, **values)
        row = store_memory(tx, new_memory, policy, supersedes=supersedes, refines=refines)
        return row and row.id

    return await db.write(store_row)


async def load_memories(db):
    """Return all memories of any status, keyed by id."""
    return await db.read(lambda db: {row.id: row.to_value(Memory) for row in db.exec(select(MemoryRow))})


async def load_memory(db, memory_id):
    return (await load_memories(db)).get(memory_id)


async def list_redacted_texts(db):
    return await db.read(lambda db: [row.redacted_text for row in db.exec(select(MessageRow).order_by(MessageRow.id))])
