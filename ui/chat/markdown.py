"""Renders Markdown to Qt's HTML subset. The output never loads a resource or runs code."""

import html
import re
from collections.abc import Sequence
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from PySide6.QtGui import QFontDatabase

from ui.theme.theme import get_font, get_theme

_SAFE_URL = re.compile(r"https?://|mailto:", re.IGNORECASE)


def is_safe_url(url: str) -> bool:
    return bool(_SAFE_URL.match(url))


class _MarkdownParser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return is_safe_url(url)


def _render_image_as_link(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    url = html.escape(str(tokens[index].attrs["src"]))
    return f'<a href="{url}">{html.escape(tokens[index].content) or url}</a>'


def _render_code_block(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    # Qt supports padding only on table cells.
    code = html.escape(tokens[index].content.rstrip("\n"))
    style = "" if index else ' style="margin-top: 0"'
    return f'<table width="100%" cellspacing="0"{style}><tr><td class="code"><pre>{code}</pre></td></tr></table>'


_parser = _MarkdownParser("commonmark", {"html": False, "breaks": True, "linkify": True})
_parser.enable(["table", "strikethrough", "linkify"]).disable(["code", "lheading", "reference"])
_parser.add_render_rule("image", _render_image_as_link)
_parser.add_render_rule("fence", _render_code_block)
# Compile the link patterns at import time, which is off the event loop.
_parser.render("https://example.org")


def to_html(text: str) -> str:
    return str(_parser.render(text)).rstrip()


def extract_code_blocks(text: str) -> list[str]:
    return [token.content for token in _parser.parse(text) if token.type == "fence"]


def build_style_sheet() -> str:
    tokens = get_theme().tokens
    monospace = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont).family()
    return f"""
        p, ul, ol, table {{ margin-top: 10px; margin-bottom: 0; }}
        p, li {{ line-height: 120%; }}
        li ul, li ol {{ margin-top: 0; }}
        h1, h2, h3, h4, h5, h6 {{ font-size: large; font-weight: 600; margin-top: 12px; margin-bottom: 0; }}
        a {{ color: {tokens.accent_text}; }}
        blockquote {{ color: {tokens.dim}; margin-left: 16px; margin-right: 0; }}
        code, pre {{ font-family: "{monospace}"; font-size: {get_font(13).pixelSize()}px; }}
        code {{ background-color: {tokens.side}; }}
        pre {{ white-space: pre-wrap; margin: 0; }}
        table {{ border-collapse: collapse; }}
        td, th {{ border: 1px solid {tokens.line}; padding: 4px 10px; }}
        td.code {{ background-color: {tokens.side}; border: none; padding: 10px; }}
    """
