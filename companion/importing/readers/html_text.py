"""Converts the HTML in exports to plain text. Nothing that it references is fetched."""

import re
from collections.abc import Iterator
from typing import Any

_PARAGRAPH_TAGS = frozenset({"p", "pre", "table", "ul", "ol", "h1", "h2", "h3", "h4", "h5", "h6"})
_BLANK_LINES = re.compile(r"\n\n\n+")
_PREFIXES = {"br": "\n", "div": "\n", "tr": "\n", "li": "\n- ", "td": " ", "th": " "}


def parse_html(html: str) -> Any:
    """Return the root element of `html`, or None if it is blank."""
    from lxml import etree

    return etree.fromstring(html.encode(errors="replace"), etree.HTMLParser(encoding="utf-8", remove_comments=True))


def extract_text(element: Any) -> str:
    if element is None:
        return ""
    text = "".join(_iter_text(element)) if len(element) else element.text or ""
    return _BLANK_LINES.sub("\n\n", text).strip()


def format_quote(text: str) -> str:
    """Format `text` as a Markdown quote, which is never taken for the speaker's own statement."""
    return "> " + text.replace("\n", "\n> ")


def _iter_text(element: Any) -> Iterator[str]:
    yield element.text or ""
    for child in element:
        if child.tag == "blockquote":
            yield f"\n{format_quote(extract_text(child))}\n"
        elif child.tag in _PARAGRAPH_TAGS:
            yield from ("" if element.tag == "li" else "\n\n", *_iter_text(child), "\n\n")
        elif child.tag not in ("script", "style", "head"):
            yield from (_PREFIXES.get(child.tag, ""), *_iter_text(child))
        yield child.tail or ""
