"""Converts an image to a downscaled avatar without metadata."""

from io import BytesIO
from pathlib import Path
from typing import IO

from companion.core.errors import InputError
from companion.core.i18n import tr

MAX_SIDE_PIXELS = 768
MAX_PIXELS = 80_000_000
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "AVIF")


def create_avatar(source: Path | IO[bytes]) -> bytes:
    from PIL import Image, ImageOps

    size_error = InputError(tr("The picture has more than {count} megapixels.").format(count=MAX_PIXELS // 10**6))
    try:
        with Image.open(source, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise size_error
            image.thumbnail((MAX_SIDE_PIXELS, MAX_SIDE_PIXELS))
            oriented_image = ImageOps.exif_transpose(image).convert("RGBA")
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise size_error from error
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(tr("The picture can't be read."), tr("Choose a PNG, JPEG, WebP or GIF file.")) from error
    oriented_image.info.clear()
    buffer = BytesIO()
    if oriented_image.getchannel("A").getextrema() == (255, 255):
        oriented_image.convert("RGB").save(buffer, "JPEG", quality=92)
    else:
        oriented_image.save(buffer, "PNG")
    return buffer.getvalue()
