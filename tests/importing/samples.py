"""Builders for sample exports of each service, and helpers that inspect import results."""

import json
import zipfile
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from sqlmodel import select

from companion.core.types.imports import ReadOptions
from companion.importing.batches import read_batches
from companion.importing.classification import InputClassifier
from companion.importing.readers.base import ReadContext
from tests.support.services import get_db

START_TIME = datetime(2024, 3, 15, 18, tzinfo=UTC)
NOW = datetime(2026, 6, 1, tzinfo=UTC)


def ignore_progress(_):
    pass


def write_file(path, content, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode(encoding))
    return path


def write_zip(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content if isinstance(content, str | bytes) else json.dumps(content))
    return path


def to_json_lines(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def build_transcript(*texts, step=timedelta(minutes=1)):
    """Build a JSON Lines transcript of `texts` in which Sam and Ana alternate."""
    return to_json_lines(
        *(
            {"id": f"t{n}", "speaker": ("Sam", "Ana")[n % 2], "time": (START_TIME + n * step).isoformat(), "text": text}
            for n, text in enumerate(texts)
        )
    )


def build_node(node_id, parent, role, *chunks, content_type="text", **overrides):
    message = {
        "author": {"role": role},
        "create_time": None,
        "content": {"content_type": content_type, "parts": list(chunks)},
    }
    return node_id, {"id": node_id, "parent": parent, "message": message | overrides}


def build_conversation(name, *nodes, **overrides):
    metadata = {"id": name, "title": name, "create_time": START_TIME.timestamp(), "current_node": nodes[-1][0]}
    return metadata | {"mapping": {"root": {"id": "root", "parent": None, "message": None}, **dict(nodes)}} | overrides


def build_chatgpt_chat(name, *texts):
    keys = ["root", *(f"{name}{n}" for n in range(len(texts)))]
    return build_conversation(
        name, *(build_node(keys[n + 1], keys[n], ("user", "assistant")[n % 2], text) for n, text in enumerate(texts))
    )


def build_tavern_chat(*texts, character="Sera"):
    turns = (
        {"name": ("Sam", character)[n % 2], "is_user": not n % 2, "send_date": 1710525600000 + 60_000 * n, "mes": text}
        for n, text in enumerate(texts)
    )
    return to_json_lines({"user_name": "unused", "character_name": "unused", "chat_metadata": {}}, *turns)


def parse_files(*paths, zone=UTC, **options):
    context = ReadContext(zone, ReadOptions(**options), NOW)
    with ExitStack() as exit_stack:
        classifier = InputClassifier(context, exit_stack)
        list(classifier.classify_paths(paths))
        chunks = [chunk for batch in read_batches(classifier.inputs.chats, context) for chunk in batch]
    messages = [message for chunk in chunks for message in chunk.messages]
    return SimpleNamespace(
        messages=messages,
        speaker_texts=[(message.speaker, message.text) for message in messages],
        texts=[message.text for message in messages],
        roles=[message.role for message in messages],
        times=[f"{datetime.fromtimestamp(message.time, UTC):%Y-%m-%d %H:%M:%S}" for message in messages],
        titles=[chunk.chat.title for chunk in chunks if chunk.is_first],
        characters=[chunk.chat.character for chunk in chunks if chunk.is_first],
        problems="\n".join(context.problems),
        skipped="\n".join(context.skipped),
        context=context,
        ambiguous_date=context.ambiguous_date,
        inputs=classifier.inputs,
    )


async def fetch_rows(app, table):
    return await get_db(app).read(lambda db: db.exec(select(table).order_by(table.id)).all())
