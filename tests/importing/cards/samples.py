"""Builders for character card files in the layouts that other apps write."""

import base64
import json
import struct
import zipfile
import zlib
from io import BytesIO

from PIL import Image


def build_card(version=2, **fields):
    data = {"name": "Zoë", "description": "A ferry pilot.", "first_mes": "Ahoy, {{user}}."} | fields
    return {"spec": f"chara_card_v{version}", "spec_version": f"{version}.0", "data": data}


def build_image(image_format="PNG", size=(8, 12)):
    buffer = BytesIO()
    Image.new("RGB", size, "teal").save(buffer, image_format)
    return buffer.getvalue()


def encode_card(document):
    return base64.b64encode(json.dumps(document, ensure_ascii=False).encode())


def build_chunk(chunk_type, body):
    return struct.pack(">I", len(body)) + chunk_type + body + struct.pack(">I", zlib.crc32(chunk_type + body))


def build_png(*chunks):
    """Build a PNG with `chunks` after the image data, where SillyTavern puts them."""
    image = build_image()
    return image[:-12] + b"".join(chunks) + image[-12:]


def build_charx(document, files=None, prefix=b""):
    buffer = BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in ({"card.json": json.dumps(document)} | (files or {})).items():
            archive.writestr(name, content)
    return prefix + buffer.getvalue()
