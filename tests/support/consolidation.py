"""Scripted structured responses for background jobs, and queries for the memories that they store."""

import json
import re

from sqlmodel import select

from companion.core.types.memories import Memory, MemoryStatus
from companion.core.types.messages import Role, SessionState
from companion.store.tables.imports import ChatRow, ImportRow
from companion.store.tables.memories import EvidenceRow, MemoryRow
from companion.store.tables.messages import MessageRow, SessionRow
from tests.support.services import get_db


def script_responses(model, **responses):
    """Set the response for each schema title in `responses`: a dict, or a function of the input text."""

    def get_response(request):
        response = responses.get(request.schema["title"], {})
        return response(request.messages[-1].text) if callable(response) else response

    model.default_structured_response = get_response


def list_request_inputs(model, schema_title):
    """Return the input text of each request whose schema has the title `schema_title`."""
    return [
        request.messages[-1].text
        for request in model.requests
        if request.schema and request.schema["title"] == schema_title
    ]


def find_line_number(input_text, text):
    """Return the number of the line in `input_text` that contains `text`."""
    return int(re.search(rf"^(\d+)\. .*{re.escape(text)}", input_text, re.MULTILINE)[1])


def route_all_to_page(title, description=""):
    def build_routes(input_text):
        numbers = re.findall(r"^(\d+)\. ", input_text.partition("<statements>")[2], re.MULTILINE)
        return {"pages": [{"title": title, "description": description, "statements": list(map(int, numbers))}]}

    return build_routes


def make_extracted_item(quote, text=None, **fields):
    return {"quote": quote, "text": text or quote, **fields}


async def list_live_memories(app, *kinds):
    query = select(MemoryRow).where(MemoryRow.status == MemoryStatus.LIVE).order_by(MemoryRow.id)
    memories = await get_db(app).read(lambda db: [row.to_value(Memory) for row in db.exec(query)])
    return [memory for memory in memories if not kinds or memory.kind in kinds]


async def list_live_texts(app, *kinds):
    return [memory.text for memory in await list_live_memories(app, *kinds)]


async def list_evidence(app, memory):
    query = select(EvidenceRow).where(EvidenceRow.memory_id == memory.id)
    return await get_db(app).read(lambda db: db.exec(query).all())


async def insert_imported_session(app, persona_id, time, *lines, state=SessionState.QUEUED):
    """Insert an imported session that detection skips. Each of `lines` is user text or a (role, text) pair."""

    def insert_rows(tx):
        run = tx.insert(ImportRow(persona_id=persona_id, name="old", started_at=tx.now, finished_at=tx.now))
        chat = tx.insert(ChatRow(persona_id=persona_id, title="old"))
        owner = {"persona_id": persona_id, "chat_id": chat.id}
        session = tx.insert(SessionRow(**owner, state=state, started_at=time, last_at=time, messages=len(lines)))
        for line in lines:
            role, text = (Role.USER, line) if isinstance(line, str) else line
            tx.insert(
                MessageRow(
                    **owner, session_id=session.id, import_id=run.id, role=role, text=text, time=time, noticed=True
                )
            )
        return session.id

    return await get_db(app).write(insert_rows)


async def import_statements(app, persona_id, directory, texts):
    path = directory / "chat.jsonl"
    lines = (
        {"speaker": speaker, "time": f"2024-01-05T10:{minute:02}:00+00:00", "text": line}
        for minute, text in enumerate(texts)
        for speaker, line in (("Sam", text), ("Ana", "Oh really?"))
    )
    path.write_text("\n".join(map(json.dumps, lines)))
    await app.imports.import_files([path], persona_id, me="Sam")
