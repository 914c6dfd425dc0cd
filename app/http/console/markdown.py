"""An agent's Markdown as HTML that is safe to put in the page."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.token import Token

SAFE_LINKS = ("http://", "https://", "mailto:")
LONGEST_TEXT = 100_000
MOST_LINK_CHARACTERS = 1_000_000  # one long address can be referred to thousands of times
MOST_TABLE_CELLS = 30_000


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # noqa: N802
        return url.lower().startswith(SAFE_LINKS)


def render_markdown(text: str) -> str | None:
    """None for a text that would cost too much to render."""
    if len(text) > LONGEST_TEXT or _most_cells(text) > MOST_TABLE_CELLS:
        return None
    markdown = _Markdown("commonmark", {"html": False}).enable(["table", "strikethrough"])
    blocks = markdown.parse(text)
    for block in blocks:
        if style := block.attrs.pop("style", None):  # a column's alignment, which the CSP would refuse
            block.attrSet("class", str(style).replace("text-align:", "align-"))
        if block.type in ("heading_open", "heading_close"):  # beneath the page's own headings
            block.tag = f"h{min(int(block.tag[1]) + 2, 6)}"
        if block.children:
            block.children = [safe for token in block.children for safe in _defused(token)]
    links = (token for block in blocks for token in block.children or () if token.type == "link_open")
    if sum(len(str(link.attrs["href"])) for link in links) > MOST_LINK_CHARACTERS:
        return None
    html: str = markdown.renderer.render(blocks, markdown.options, {})
    return html


def _most_cells(text: str) -> int:
    """Short rows are padded to their table's width, so a small text can make a vast table. A blank line ends one."""
    passages = (re.split(r"\r\n?|\n", passage) for passage in text.split("\n\n"))
    return sum(len(lines) * max(line.count("|") for line in lines) for lines in passages)


def _defused(token: Token) -> Iterator[Token]:
    """An image becomes a link, since merely loading its address could carry data away."""
    if token.type == "image":
        yield from _defused(Token("link_open", "a", 1, attrs={"href": token.attrs["src"]}))
        yield Token("text", "", 0, content=f"[image: {token.content}]" if token.content else "[image]")
        yield Token("link_close", "a", -1)
        return
    if token.type == "link_open":
        token.attrs |= {"title": token.attrs["href"], "target": "_blank", "rel": "noopener noreferrer nofollow"}
    yield token
