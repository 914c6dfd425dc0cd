"""A report as Markdown. Quoted text is set as code, in which no renderer finds a link, HTML or a mention."""

import re
from collections.abc import Iterable
from itertools import groupby

from app.ops.reports.outline import Block, Fact, Heading, Passage, visible


def render_markdown(blocks: Iterable[Block]) -> bytes:
    paragraphs = (
        ("\n" if kind is Fact else "\n\n").join(map(_markdown, alike)) for kind, alike in groupby(blocks, type)
    )
    return ("\n\n".join(paragraphs) + "\n").encode()


def _markdown(block: Block) -> str:
    match block:
        case Heading(level, title, quoted):
            return f"{'#' * level} {title}" + (f": {_span(quoted)}" if quoted else "")
        case Fact(label, quoted):
            return f"- {label}: {_span(quoted)}"
        case Passage(label, quoted):
            text = visible(quoted).rstrip("\n")
            fence = _backticks(text, at_least=3)
            return f"**{label}**\n\n{fence}text\n{text}\n{fence}"


def _span(quoted: str) -> str:
    text = " ".join(visible(quoted).split())
    ticks = _backticks(text, at_least=1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def _backticks(text: str, at_least: int) -> str:
    """More in a row than the text has, so that it cannot end its own quotation."""
    return "`" * max([at_least, *(len(row) + 1 for row in re.findall("`+", text))])
