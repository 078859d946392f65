from itertools import product

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QPalette, QStyleHints

from ui.theme.icons import get_icon
from ui.theme.theme import RESOURCES, get_theme
from ui.theme.tokens import DARK, LIGHT

SURFACES = ("window", "side", "card", "soft")
TEXT_TOKENS = ("text", "dim", "accent_text", "danger", "hot_text", "warm_text", "cold_text")


def compute_contrast(tokens, *pair):
    def compute_luminance(name):
        channels = QColor(getattr(tokens, name)).getRgbF()[:3]
        linear = [value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4 for value in channels]
        return sum(weight * value for weight, value in zip((0.2126, 0.7152, 0.0722), linear, strict=True))

    darker, lighter = sorted(map(compute_luminance, pair))
    return (lighter + 0.05) / (darker + 0.05)


@pytest.mark.parametrize("tokens", [LIGHT, DARK], ids=lambda tokens: tokens.name)
def test_text_and_borders_meet_contrast_on_every_surface(tokens):
    texts = [*product(TEXT_TOKENS, SURFACES), ("on_accent", "accent"), ("on_accent", "accent_text"), ("text", "line")]
    assert [pair for pair in texts if compute_contrast(tokens, *pair) < 4.5] == []
    assert [pair for pair in product(("edge", "accent"), SURFACES[:3]) if compute_contrast(tokens, *pair) < 3] == []


async def test_theme_setting_updates_colours_and_icons(context, app, qapp):
    for tokens in (DARK, LIGHT):
        app.settings.update_section("appearance", theme=tokens.name)
        assert qapp.palette().color(QPalette.ColorRole.Window).name() == tokens.window
        assert context.window.grab().toImage().pixelColor(5, 5).name() == tokens.window
        assert get_icon("stop").pixmap(24).toImage().pixelColor(12, 12).name() == tokens.dim


def test_system_scheme_applies_only_in_system_mode(qapp, monkeypatch):
    get_theme().set_mode("system")
    # The offscreen platform has no colour scheme to change.
    monkeypatch.setattr(QStyleHints, "colorScheme", lambda _: Qt.ColorScheme.Dark)
    qapp.styleHints().colorSchemeChanged.emit(Qt.ColorScheme.Dark)
    assert get_theme().tokens is DARK
    get_theme().set_mode("light")
    qapp.styleHints().colorSchemeChanged.emit(Qt.ColorScheme.Dark)
    assert get_theme().tokens is LIGHT


def test_every_icon_renders_pixels(qapp):
    for path in (RESOURCES / "icons").glob("*.svg"):
        assert any(get_icon(path.stem).pixmap(24).toImage().constBits()), path.name
