"""Reads and writes character cards in PNG text chunks."""

import base64
import struct
import zlib
from collections.abc import Mapping
from io import BytesIO
from typing import IO

from companion.core.errors import InputError
from companion.core.i18n import tr

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER = struct.Struct(">I4s")
_CHECKSUM_BYTES = 4
_PLACEHOLDER_IMAGE = (400, 600), "#b4532a"


def read_text_chunks(file: IO[bytes], max_bytes: int) -> dict[str, bytes]:
    """Return the text chunks by lowercase keyword, excluding embedded assets.

    Pillow is unsuitable: it returns trailing chunks only if the image is valid, and rejects chunks over 1 MB.
    """
    texts: dict[str, bytes] = {}
    file.seek(len(SIGNATURE))
    while len(header := file.read(_HEADER.size)) == _HEADER.size:
        length, chunk_type = _HEADER.unpack(header)
        if chunk_type in (b"IEND", b"\0\0\0\0"):
            break
        end = file.tell() + length + _CHECKSUM_BYTES
        if chunk_type in (b"tEXt", b"zTXt", b"iTXt"):
            keyword, _, body = file.read(min(length, 2 * max_bytes)).partition(b"\0")
            if not keyword.lower().startswith(b"chara-ext-asset"):
                text = texts[keyword.decode("latin-1").lower()] = _decode_chunk(chunk_type, body, max_bytes + 1)
                if (max_bytes := max_bytes - len(text)) < 0:
                    raise InputError(tr("It holds far more text than any character card."))
        file.seek(end)
    return texts


def _decode_chunk(chunk_type: bytes, body: bytes, limit: int) -> bytes:
    if chunk_type == b"tEXt":
        return body
    is_compressed = chunk_type == b"zTXt" or body[:1] == b"\1"
    text = body[1:] if chunk_type == b"zTXt" else body[2:].split(b"\0", 2)[-1]
    try:
        return zlib.decompressobj().decompress(text, limit) if is_compressed else text
    except zlib.error as error:
        raise InputError(tr("The text in the picture is damaged.")) from error


def build_card_png(avatar: bytes | None, cards: Mapping[str, bytes]) -> bytes:
    """Encode `avatar` as a new PNG that holds `cards` and no chunk of a previous card."""
    from PIL import Image, PngImagePlugin

    chunks = PngImagePlugin.PngInfo()
    for keyword, card in cards.items():
        chunks.add_text(keyword, base64.b64encode(card).decode())
    buffer = BytesIO()
    with Image.open(BytesIO(avatar)) if avatar else Image.new("RGB", *_PLACEHOLDER_IMAGE) as image:
        image.save(buffer, "PNG", pnginfo=chunks)
    return buffer.getvalue()
