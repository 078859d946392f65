"""Renders the SVG app icon in each platform's format."""

import shutil
from importlib.resources import files

from build_paths import ICONS, NAME
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtGui import QImage, QPainter
from PySide6.QtSvg import QSvgRenderer

ICON_SIZE = 1024
MENU_ICON_SIZES = (48, 128, 256)


def render_icons() -> None:
    source = str(files("resources") / "icons" / "app.svg")
    canvas = QImage(ICON_SIZE, ICON_SIZE, QImage.Format.Format_RGBA8888)
    canvas.fill(Qt.GlobalColor.transparent)
    with QPainter(canvas) as painter:
        QSvgRenderer(source).render(painter)
    image = Image.frombytes("RGBA", (ICON_SIZE, ICON_SIZE), bytes(canvas.constBits()))
    for size in ("scalable", *(f"{pixels}x{pixels}" for pixels in MENU_ICON_SIZES)):
        (ICONS / "hicolor" / size / "apps").mkdir(parents=True, exist_ok=True)
    shutil.copy(source, ICONS / "hicolor" / "scalable" / "apps" / f"{NAME}.svg")
    for pixels in MENU_ICON_SIZES:
        image.resize((pixels, pixels)).save(ICONS / "hicolor" / f"{pixels}x{pixels}" / "apps" / f"{NAME}.png")
    image.save(ICONS / "app.ico")
    image.save(ICONS / "app.icns")
