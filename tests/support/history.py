"""Adds messages to an app's history without running turns or detection, and queries recall."""

from companion.core.types.messages import Role
from companion.core.types.recall import RecallRequest
from companion.store import message_tree
from companion.store.sql import execute_sql
from tests.support.services import get_db, get_services


async def append_messages(app, persona_id, *texts, role=Role.USER):
    """Append `texts` as messages that detection skips, and return their ids."""

    def append_rows(tx):
        messages = [message_tree.append_message(tx, persona_id, role, text) for text in texts]
        return [message.sqlmodel_update({"noticed": True}).id for message in messages]

    return await get_db(app).write(append_rows)


async def recall_hits(app, persona_id, text, **options):
    return await get_services(app).recall.recall_hits(RecallRequest(persona_id=persona_id, text=text, **options))


async def recall_texts(app, persona_id, text, **options):
    return [hit.text for hit in await recall_hits(app, persona_id, text, **options)]


async def query_rows(app, query):
    return await get_db(app).read(lambda db: execute_sql(db, query).fetchall())


async def update_row(app, table, row_id, **values):
    await get_db(app).write(lambda tx: tx.require_row(table, row_id).sqlmodel_update(values))
