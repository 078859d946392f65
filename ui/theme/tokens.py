"""The colour tokens of both themes. Text colours have a contrast of at least 4.5:1 on every surface."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ThemeTokens:
    name: str
    window: str
    side: str
    card: str
    soft: str
    line: str
    edge: str
    """The border of controls that need one to be visible, with a contrast of at least 3:1."""
    text: str
    dim: str
    accent: str
    accent_text: str
    on_accent: str
    danger: str
    hot: str
    warm: str
    cold: str
    hot_text: str
    warm_text: str
    cold_text: str


LIGHT = ThemeTokens(
    name="light",
    window="#faf8f5",
    side="#f1ede7",
    card="#ffffff",
    soft="#f7e6dc",
    line="#e3ddd4",
    edge="#8f867b",
    text="#26221e",
    dim="#6c645a",
    accent="#b4532a",
    accent_text="#a84a23",
    on_accent="#ffffff",
    danger="#b3261e",
    hot="#d1512d",
    warm="#c98a1b",
    cold="#4a86b8",
    hot_text="#b23e1c",
    warm_text="#8a5c0a",
    cold_text="#2f6898",
)

DARK = ThemeTokens(
    name="dark",
    window="#1b1a19",
    side="#151413",
    card="#252321",
    soft="#3a2a21",
    line="#36332f",
    edge="#7a736a",
    text="#eee9e2",
    dim="#a59d92",
    accent="#ee9466",
    accent_text="#ee9466",
    on_accent="#1b1a19",
    danger="#ff8a80",
    hot="#f07a55",
    warm="#e0ad4c",
    cold="#6fa9d8",
    hot_text="#f07a55",
    warm_text="#e0ad4c",
    cold_text="#6fa9d8",
)
