"""Writes a stream of (speaker, time, text) messages in each large export format. Sam and Ana alternate."""

import csv
import json
import zipfile
from itertools import islice

from tests.importing.readers.exports import build_telegram_page, build_telegram_row
from tests.importing.samples import build_chatgpt_chat, to_json_lines

MESSAGES_PER_CHAT = 20


def iter_groups(items, size):
    return enumerate(iter(lambda: list(islice(items, size)), []))


def write_lines(path, lines):
    with path.open("w") as file:
        file.writelines(lines)


def write_array(path, records, prefix="", suffix=""):
    """Write a zip with one JSON file: `prefix`, the array of `records`, and `suffix`."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive, archive.open("export.json", "w") as file:
        file.write(prefix.encode())
        for index, record in enumerate(records):
            file.write((b"," if index else b"[") + json.dumps(record).encode())
        file.write(f"]{suffix}".encode())


def write_chats(path, messages, build_chat):
    """Call `build_chat` with a chat id and (id, parent id, is user, ISO time, text) rows."""

    def build_record(number, group):
        ids = [None, *(f"{number}-{index}" for index in range(len(group)))]
        rows = [
            (ids[n + 1], ids[n], name == "Sam", time.isoformat(), text) for n, (name, time, text) in enumerate(group)
        ]
        return build_chat(f"chat {number}/", rows)

    write_array(path, (build_record(*item) for item in iter_groups(messages, MESSAGES_PER_CHAT)))


def write_transcript(path, messages):
    records = ({"speaker": speaker, "time": time.isoformat(), "text": text} for speaker, time, text in messages)
    write_lines(path, map(to_json_lines, records))


def write_whatsapp(path, messages):
    write_lines(path, (f"[{time:%d/%m/%Y, %H:%M:%S}] {speaker}: {text}\n" for speaker, time, text in messages))


def write_sillytavern(path, messages):
    records = (
        {"name": speaker, "is_user": speaker == "Sam", "send_date": f"{time:%B %d, %Y %I:%M%p}", "mes": text}
        for speaker, time, text in messages
    )
    write_lines(path, map(to_json_lines, records))


def write_replika(path, messages):
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["Timestamp", "From", "Text", "Reaction", "ID"])
        for index, (speaker, time, text) in enumerate(reversed(list(messages))):
            writer.writerow([time.isoformat(), "Me" if speaker == "Sam" else "Rep", text, "", index])


def write_chatgpt(path, messages):
    write_chats(path, messages, lambda key, rows: build_chatgpt_chat(key, *(row[-1] for row in rows)))


def write_claude(path, messages):
    def build_row(key, _, is_user, time, text):
        return {"uuid": key, "sender": "human" if is_user else "assistant", "created_at": time, "text": text}

    write_chats(path, messages, lambda key, rows: {"uuid": key, "chat_messages": [build_row(*row) for row in rows]})


def write_deepseek(path, messages):
    def build_node(_, parent, is_user, time, text):
        fragment = {"type": "REQUEST" if is_user else "RESPONSE", "content": text}
        return {"parent": parent, "message": {"inserted_at": time, "fragments": [fragment]}}

    write_chats(path, messages, lambda key, rows: {"id": key, "mapping": {row[0]: build_node(*row) for row in rows}})


def write_grok(path, messages):
    def build_row(key, parent, is_user, time, text):
        sender = "human" if is_user else "assistant"
        return {"_id": key, "parent_response_id": parent, "sender": sender, "create_time": time, "message": text}

    def build_chat(key, rows):
        return {"conversation": {"id": key}, "responses": [{"response": build_row(*row)} for row in rows]}

    write_chats(path, messages, build_chat)


def write_open_webui(path, messages):
    def build_chat(key, rows):
        nodes = {
            row_id: {"parentId": parent, "role": "user" if is_user else "assistant", "timestamp": time, "content": text}
            for row_id, parent, is_user, time, text in rows
        }
        return {"id": key, "chat": {"history": {"messages": nodes, "currentId": rows[-1][0]}}}

    write_chats(path, messages, build_chat)


def write_gemini(path, messages):
    records = [
        {
            "header": "Gemini Apps",
            "title": f"Prompted {prompt}",
            "time": time.isoformat(),
            "safeHtmlItem": [{"html": f"<p>{text}</p>"} for _, _, text in replies],
        }
        for _, ((_, time, prompt), *replies) in iter_groups(messages, 2)
    ]
    write_array(path, reversed(records))


def write_telegram(path, messages):
    records = (
        {"id": index, "date_unixtime": f"{time.timestamp():.0f}", "from": speaker, "from_id": speaker, "text": text}
        for index, (speaker, time, text) in enumerate(messages, 1)
    )
    write_array(path, records, '{"name": "Ana", "type": "private_group", "id": 1, "messages": ', "}")


def write_telegram_html(path, messages):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for page, rows in iter_groups(messages, 1000):
            elements = (
                build_telegram_row(index, speaker, f'<div class="text">{text}</div>', f"{time:%d.%m.%Y %H:%M:%S}")
                for index, (speaker, time, text) in enumerate(rows, 1000 * page)
            )
            archive.writestr(f"messages{page + 1}.html", build_telegram_page(*elements))


def write_discord(path, messages):
    records = (
        {"id": index, "timestamp": time.isoformat(), "content": text, "author": {"id": speaker, "name": speaker}}
        for index, (speaker, time, text) in enumerate(messages, 1)
    )
    write_array(path, records, '{"guild": {"id": "1"}, "channel": {"id": "2", "name": "Ana"}, "messages": ', "}")


def write_messenger(path, messages):
    records = (
        {"sender_name": speaker, "timestamp_ms": int(1000 * time.timestamp()), "content": text}
        for speaker, time, text in reversed(list(messages))
    )
    write_array(path, records, '{"participants": [], "messages": ', ', "title": "Ana"}')


WRITERS = {
    "transcript": write_transcript,
    "whatsapp": write_whatsapp,
    "sillytavern": write_sillytavern,
    "replika": write_replika,
    "chatgpt": write_chatgpt,
    "claude": write_claude,
    "deepseek": write_deepseek,
    "grok": write_grok,
    "open-webui": write_open_webui,
    "gemini": write_gemini,
    "telegram": write_telegram,
    "telegram-html": write_telegram_html,
    "discord": write_discord,
    "messenger": write_messenger,
}
