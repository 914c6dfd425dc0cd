"""A notice as a Slack message.

Users' and agents' words go only into `plain_text` and into the text elements of `rich_text`. Slack reads no markup in
either, so they can mention nobody, and no link can hide its address.
"""

import html
import json
import re
from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING, Any

from app.agents.text import CUT_MARK, SEE_THE_RUN, shorten
from app.outputs.notifications.notices import Link, Notice

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

Block = dict[str, Any]

LONGEST_SECTION = 3000  # characters, as Slack documents
# Slack documents no limit on all the blocks together, but answers `msg_blocks_too_long` from about 13,000 characters.
LARGEST_DETAIL_BYTES = 11_000
LARGEST_LINE_BYTES = 700

_STYLES = {"strong": "bold", "em": "italic", "s": "strike"}
_HEADING = re.compile(r"#{1,6} +")
_BULLET = re.compile(r"^( *)[-*+] +")
_LABELLED_LINK = re.compile(r"\[([^\[\]]*)\]\((https?://[^\s()]+)\)")
_URL = re.compile(r"(https?://[a-z0-9-]+(?:\.[a-z0-9-]+)+(?::\d{1,5})?(?:/(?:[\w./?=&%#+~:@-]*[\w/=])?)?)", re.A)


def for_slack(notice: Notice, link: Link | None) -> dict[str, Any]:
    headline = _within(notice.headline, LARGEST_LINE_BYTES)
    blocks = _sections(f"{headline}\n{_within(notice.facts, LARGEST_LINE_BYTES)}")
    if link:
        markup = f"<{html.escape(link.url, quote=False)}|{link.label}>"
        blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": markup, "verbatim": True}})
    return {
        "text": html.escape(headline, quote=False),  # Slack reads markup here
        "blocks": blocks + _detail(notice),
        "unfurl_links": False,
        "unfurl_media": False,
    }


def _detail(notice: Notice) -> list[Block]:
    """Only an answer is Markdown. Formatting takes room, and is given up before any of the words are."""
    text = _within(notice.detail, LARGEST_DETAIL_BYTES)
    if notice.event == "success" and (elements := list(_rich_text(text, is_json=_is_json(notice.detail)))):
        block = {"type": "rich_text", "elements": elements}
        if len(json.dumps(block, ensure_ascii=False).encode()) <= LARGEST_DETAIL_BYTES:
            return [block]
    return _sections(text)


def _is_json(answer: str) -> bool:
    """The run's `output` does not tell, since it can be an earlier step's."""
    try:
        return isinstance(json.loads(answer), dict | list)
    except (ValueError, RecursionError):
        return False


def _within(text: str, size: int) -> str:
    return shorten(text, size).replace(CUT_MARK, SEE_THE_RUN)


def _sections(text: str) -> list[Block]:
    """Split after a line where one ends in a section's second half."""
    sections = []
    while text.strip():
        end = len(shorten(text, LONGEST_SECTION).removesuffix(CUT_MARK))  # bytes fit however Slack counts characters
        if end < len(text):
            end = text.rfind("\n", end // 2, end) + 1 or end
        if text[:end].strip():
            sections.append({"type": "section", "text": {"type": "plain_text", "text": text[:end], "emoji": False}})
        text = text[end:]
    return sections


def _rich_text(text: str, *, is_json: bool) -> Iterator[Block]:
    from markdown_it import MarkdownIt

    markdown = MarkdownIt("zero").enable(["emphasis", "strikethrough", "backticks"])
    for verbatim, marked in groupby(_lines(text), key=lambda each: is_json or each[0]):
        if not (passage := "\n".join(line for _, line in marked).strip("\n")).strip():
            continue
        if verbatim:
            yield {"type": "rich_text_preformatted", "elements": [_text(passage)]}
        else:
            yield {"type": "rich_text_section", "elements": list(_inline(passage, markdown))}


def _lines(text: str) -> Iterator[tuple[bool, str]]:
    """Each with whether it is code or a table's row. The fences are left out."""
    fence = None
    for line in text.splitlines():
        if fence is None and (opening := re.fullmatch(r" *(`{3,})[\w+-]{0,20} *", line)):
            fence = opening[1]
        elif line.strip() == fence:
            fence = None
        else:
            yield fence is not None or line.startswith("|"), line


def _inline(passage: str, markdown: "MarkdownIt") -> Iterator[Block]:
    """Neighbours of one style are joined, since each element takes room."""
    spans = (span for line in passage.splitlines(keepends=True) for span in _spans(line, markdown))
    for styles, alike in groupby(spans, key=lambda span: span[0]):
        words = "".join(words for _, words in alike)
        if "code" in styles:
            yield _text(words, styles)
            continue
        for index, part in enumerate(_URL.split(_LABELLED_LINK.sub(r"\1 (\2)", words))):
            if part:
                yield {"type": "link", "url": part} if index % 2 else _text(part, styles)


def _spans(line: str, markdown: "MarkdownIt") -> Iterator[tuple[frozenset[str], str]]:
    styles = frozenset[str]()
    if heading := _HEADING.match(line):
        line, styles = line[heading.end() :], frozenset({"bold"})
    for token in markdown.parseInline(_BULLET.sub(r"\1• ", line))[0].children or ():
        if token.nesting:
            styles = styles | {_STYLES[token.tag]} if token.nesting > 0 else styles - {_STYLES[token.tag]}
        elif token.content:
            yield styles | {"code"} if token.type == "code_inline" else styles, token.content


def _text(words: str, styles: frozenset[str] = frozenset()) -> Block:
    return {"type": "text", "text": words} | ({"style": dict.fromkeys(sorted(styles), True)} if styles else {})
