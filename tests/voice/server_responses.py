"""Scripted server responses in the formats of the OpenAI and Fish Audio APIs."""

import email.policy
from email.parser import BytesParser

from companion.core.types.voice import AudioClip
from tests.support.servers import MockResponse

BEEP = AudioClip(b"\x00\x20\x00\xe0" * 2400, 24_000)


def make_audio_response():
    """Return a WAV response with unknown chunk sizes, as both services send when streaming."""
    wav, unknown_size = BEEP.to_wav(), b"\xff" * 4
    return MockResponse(wav[:4] + unknown_size + wav[8:40] + unknown_size + wav[44:])


def make_fish_voice(voice_id, title):
    counts = dict.fromkeys(("like_count", "mark_count", "shared_count", "task_count"), 0)
    times = dict.fromkeys(("created_at", "updated_at"), "2026-06-10T12:00:00Z")
    author = {"_id": "me", "nickname": "Sam", "avatar": ""}
    other_fields = {"type": "tts", "state": "trained", "tags": [], "visibility": "private", "author": author}
    return {"_id": voice_id, "title": title} | counts | times | other_fields


def parse_multipart(request):
    """Return the (name, value) pairs of the multipart `request`."""
    header = f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode()
    parts = BytesParser(policy=email.policy.HTTP).parsebytes(header + request.body).iter_parts()
    return [(part.get_param("name", header="content-disposition"), part.get_payload(decode=True)) for part in parts]
