import json
from datetime import UTC, datetime, timedelta


def write_transcript(path, texts, start=datetime(2024, 3, 1, tzinfo=UTC)):
    """Write `texts` as a JSONL transcript that alternates between Sam and Kit at one-minute intervals."""
    lines = (
        {"speaker": "Kit" if index % 2 else "Sam", "time": (start + timedelta(minutes=index)).isoformat(), "text": text}
        for index, text in enumerate(texts)
    )
    path.write_text("".join(json.dumps(line) + "\n" for line in lines), "utf-8")
    return path
