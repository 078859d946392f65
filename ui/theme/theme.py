"""Builds the palette, style sheet and fonts from the theme tokens, and follows the system's colour scheme."""

from dataclasses import asdict
from functools import cache
from importlib.resources import files
from pathlib import Path
from string import Template

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QColor, QFont, QFontInfo, QPalette
from PySide6.QtWidgets import QApplication

from ui.theme.tokens import DARK, LIGHT, ThemeTokens

RESOURCES = Path(str(files("resources")))
BODY_PIXELS = 14
_SCHEMES = {"light": Qt.ColorScheme.Light, "dark": Qt.ColorScheme.Dark}
_ROLES = {
    "window": "Window",
    "card": "Base Button ToolTipBase Light",
    "side": "AlternateBase",
    "line": "Mid Midlight",
    "edge": "Dark Shadow",
    "text": "WindowText Text ButtonText ToolTipText BrightText",
    "dim": "PlaceholderText",
    "accent": "Highlight Accent",
    "on_accent": "HighlightedText",
    "accent_text": "Link LinkVisited",
}


class ThemeManager(QObject):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.tokens = LIGHT
        self.mode = "system"
        self._applied = False
        QApplication.setStyle("Fusion")
        body_font = QApplication.font()
        body_font.setPixelSize(max(BODY_PIXELS, QFontInfo(body_font).pixelSize()))
        QApplication.setFont(body_font)
        QApplication.styleHints().colorSchemeChanged.connect(self._apply_mode)

    def set_mode(self, mode: str) -> None:
        """Apply `mode`: "light", "dark" or "system"."""
        self.mode = mode
        QApplication.styleHints().setColorScheme(_SCHEMES.get(mode, Qt.ColorScheme.Unknown))
        self._apply_mode()

    def _apply_mode(self) -> None:
        scheme = _SCHEMES.get(self.mode, QApplication.styleHints().colorScheme())
        tokens = DARK if scheme == Qt.ColorScheme.Dark else LIGHT
        if self._applied and tokens is self.tokens:
            return
        self.tokens, self._applied = tokens, True
        get_application().setPalette(_build_palette(tokens))
        get_application().setStyleSheet(_build_style_sheet(tokens))
        self.changed.emit()


def get_application() -> QApplication:
    instance = QApplication.instance()
    assert isinstance(instance, QApplication)
    return instance


@cache
def get_theme() -> ThemeManager:
    return ThemeManager()


def get_colour(token: str) -> QColor:
    """Return the current colour of `token`. Call it while painting, so that a theme change needs only a repaint."""
    return QColor(getattr(get_theme().tokens, token))


def get_font(pixels: int = BODY_PIXELS, weight: int = 400) -> QFont:
    """Return the system font at size `pixels`, scaled up if the system's text is larger than `BODY_PIXELS`."""
    result = QApplication.font()
    result.setPixelSize(round(pixels * max(BODY_PIXELS, result.pixelSize()) / BODY_PIXELS))
    result.setWeight(QFont.Weight(weight))
    return result


def _build_palette(tokens: ThemeTokens) -> QPalette:
    palette = QPalette()
    for token, roles in _ROLES.items():
        for role in roles.split():
            palette.setColor(QPalette.ColorRole[role], QColor(getattr(tokens, token)))
    for role in _ROLES["text"].split():
        palette.setColor(QPalette.ColorGroup.Disabled, QPalette.ColorRole[role], QColor(tokens.edge))
    return palette


def _build_style_sheet(tokens: ThemeTokens) -> str:
    template = Template((RESOURCES / "style.qss").read_text("utf-8"))
    return template.substitute(asdict(tokens), controls=(RESOURCES / "icons" / "controls").as_posix())
