"""Minimal exports of each JSON and HTML source, in which the user says `question` and gets `answer`."""

import html
import json

from tests.importing.samples import to_json_lines

EARLIER, LATER = "2024-03-15T18:00:00Z", "2024-03-15T18:01:00Z"
EARLIER_MS, LATER_MS = 1710525600000, 1710525660000


def escape_as_meta(text):
    return text.encode().decode("latin-1")


def build_telegram_page(*rows):
    return (
        '<!DOCTYPE html><html><body><div class="page_header"><div class="text bold">Ana</div></div>'
        f'<div class="page_body chat_page"><div class="history">{"".join(rows)}</div></div></body></html>'
    )


def build_telegram_row(number, sender, body, stamp="01.03.2024 19:01:00"):
    name = f'<div class="from_name">\n{sender}\n</div>' if sender else ""
    date = f'<div class="pull_right date details" title="{stamp} UTC+01:00"></div>'
    return f'<div class="message default" id="message{number}"><div class="body">{date}{name}{body}</div></div>'


def build_exports(question, answer):
    """Map each source to (service, relative path, content)."""

    def build_text(text):
        return f'<div class="text">\n{html.escape(text)}\n</div>'

    def build_fragments(parent, **contents):
        fragments = [{"type": name, "content": text} for name, text in contents.items()]
        return {"parent": parent, "message": {"inserted_at": EARLIER, "fragments": fragments}}

    def build_grok(key, parent, sender, text):
        time = {"$date": {"$numberLong": str(EARLIER_MS)}}
        return {
            "response": {
                "_id": key,
                "parent_response_id": parent,
                "sender": sender,
                "message": text,
                "create_time": time,
            }
        }

    def build_webui(parent, role, text):
        return {"parentId": parent, "childrenIds": [], "role": role, "content": text, "timestamp": EARLIER_MS // 1000}

    def build_turn(time, author, text):
        candidates = [{"candidate_id": "a", "raw_content": text}, {"candidate_id": "b", "raw_content": "unused"}]
        return {"create_time": time, "author": author, "candidates": candidates, "primary_candidate_id": "a"}

    parts = [{"type": "think", "think": "unused"}, {"type": "text", "text": answer}]
    libre_reply = {"messageId": "b", "parentMessageId": "a", "isCreatedByUser": False, "content": parts}
    libre_root = {"messageId": "a", "isCreatedByUser": True, "text": question, "createdAt": EARLIER}
    webui_rows = {
        "a": build_webui(None, "user", question),
        "b": build_webui("a", "assistant", f'<details type="reasoning">unused</details>\n{answer}'),
        "c": build_webui("a", "assistant", "unused"),
    }
    grok_rows = [
        build_grok("a", None, "human", question),
        build_grok("b", "a", "ASSISTANT", "unused"),
        build_grok("c", "a", "grok-4", answer),
    ]
    deepseek_nodes = {
        "root": {"parent": None, "message": None},
        "1": build_fragments("root", REQUEST=question),
        "2": build_fragments("1", THINK="unused", RESPONSE=answer),
    }
    gemini_rows = [
        {"header": "Gemini Apps", "title": "Gave feedback", "time": LATER},
        {
            "header": "Gemini Apps",
            "title": f"Prompted {question}",
            "time": EARLIER,
            "safeHtmlItem": [{"html": f"<p>{html.escape(answer)}</p>"}],
        },
    ]
    meta_rows = [
        {"sender_name": "Ana", "timestamp_ms": LATER_MS, "content": "You missed a call.", "call_duration": 0},
        {"sender_name": "Ana", "timestamp_ms": LATER_MS, "content": escape_as_meta(answer)},
        {"sender_name": "Sam", "timestamp_ms": EARLIER_MS, "content": escape_as_meta(question)},
    ]
    encrypted_rows = [
        {"senderName": "Sam", "timestamp": EARLIER_MS, "text": question, "isUnsent": False},
        {"senderName": "Ana", "timestamp": LATER_MS, "text": answer, "isUnsent": False},
    ]
    history = {"msgs": [{"src": {"is_human": True}, "text": question}, {"src": {"name": "Mira"}, "text": answer}]}
    turns = [build_turn(LATER, {"name": "Mira"}, answer), build_turn(EARLIER, {"is_human": True}, question)]
    risu_rows = [{"role": "user", "data": question, "time": EARLIER_MS}, {"role": "char", "data": answer}]
    agnai_rows = [
        {"userId": "u", "msg": question, "createdAt": EARLIER},
        {"characterId": "imported", "name": "Mira", "msg": answer},
    ]
    replika_rows = [
        {"meta": {"nature": "Robot", "timestamp": LATER}, "content": {"text": answer}},
        {"meta": {"nature": "Customer", "timestamp": EARLIER}, "content": {"text": question}},
    ]
    vtuber_rows = [
        {"role": "metadata", "timestamp": EARLIER},
        {"role": "human", "timestamp": EARLIER, "content": question},
        {"role": "ai", "timestamp": LATER, "content": answer, "name": "Mira"},
    ]
    api_rows = [
        {"role": "system", "content": "unused"},
        {"role": "user", "content": [{"type": "text", "text": question}, {"type": "image_url"}]},
        {"role": "assistant", "content": f"unused</think>{answer}"},
    ]
    page = build_telegram_page(
        build_telegram_row(1, "Sam", build_text(question)), build_telegram_row(2, "Ana", build_text(answer))
    )
    meta = "Messenger or Instagram"
    exports = {
        "deepseek": ("DeepSeek", "conversations.json", [{"id": "d", "mapping": deepseek_nodes}]),
        "grok": ("Grok", "a.json", {"conversations": [{"conversation": {"id": "g"}, "responses": grok_rows}]}),
        "webui": (
            "Open WebUI",
            "a.json",
            [{"id": "w", "chat": {"history": {"messages": webui_rows, "currentId": "b"}}}],
        ),
        "librechat": ("LibreChat", "a.json", {"conversationId": "l", "messages": [libre_root, libre_reply]}),
        "librechat_tree": ("LibreChat", "a.json", {"messagesTree": [libre_root | {"children": [libre_reply]}]}),
        "gemini": ("Gemini", "MyActivity.json", gemini_rows),
        "meta": (meta, "message_1.json", {"participants": [], "messages": meta_rows, "title": "Ana"}),
        "meta_encrypted": (meta, "a.json", {"participants": [], "threadName": "Ana", "messages": encrypted_rows}),
        "telegram_html": ("Telegram", "messages.html", page),
        "character_ai": ("Character.AI", "a.json", {"histories": {"histories": [history]}}),
        "character_ai_turns": ("Character.AI", "a.json", {"turns": turns}),
        "risuai": ("RisuAI", "Mira_2024-03-15T1800_chat.json", {"type": "risuChat", "data": {"message": risu_rows}}),
        "agnai": ("Agnai", "a.json", {"sampleChat": "", "messages": agnai_rows}),
        "textgen": ("text-generation-webui", "chat/Mira/20240315-18-00-00.json", {"internal": [[question, answer]]}),
        "replika": ("Replika", "a.json", replika_rows),
        "vtuber": ("Transcript", "a.json", vtuber_rows),
        "vtuber_wrapped": ("Transcript", "a.json", {"title": "t", "messages": vtuber_rows}),
        "role_content": ("Transcript", "a.json", api_rows),
        "role_content_lines": ("Transcript", "a.jsonl", to_json_lines({"messages": api_rows})),
    }
    return {
        name: (service, path, content if isinstance(content, str) else json.dumps(content))
        for name, (service, path, content) in exports.items()
    }
