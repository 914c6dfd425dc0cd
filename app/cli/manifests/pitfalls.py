"""Valid YAML that does not mean what a person typed. It is sought in the source, as parsing hides it."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import yaml

from app.cli.manifests.shapes import Shape

LINE_BREAK = re.compile(r"\r\n|[\r\n\x85\u2028\u2029]")  # as YAML counts lines

_PROSE = ("name", "description", "prompt")
_TAG = re.compile(r"#[^\s#]")  # such as #123 or #general
_LIST_ITEM = re.compile(r"\s*([-*•]|\d+[.)]) ")
_ESCAPE = re.compile(r"\\r\\n|\\.", re.DOTALL)
_RARELY_MEANT = re.compile(r"\\[0abefrvLNP_]")
_WINDOWS_PATH = re.compile(r"\b[A-Z]:\\[nt]\w")


@dataclass(frozen=True)
class Source:
    lines: list[str]
    unused_anchors: Collection[tuple[int, int]]
    """The line and column of each value that has one."""

    def pitfalls(self, node: yaml.ScalarNode, key: yaml.Node | None, shape: Shape) -> Iterator[str]:
        """`key` is the value's own, unless it is an item of a list."""
        if (node.start_mark.line, node.start_mark.column) in self.unused_anchors:
            yield "YAML would drop the word that begins with &, as an anchor. If this is text, put it in quotes."
        if not node.style and shape.takes_free_text and (comment := self._cutting_comment(node, key, shape)):
            yield (
                f"YAML would drop {comment[:40]!r}, as a comment. Put the text in quotes: "
                "with that part if it belongs to it, and else without."
            )
        if node.style in ("'", '"') and key and key.value in _PROSE and _TAG.match(self._rest_of_line(node).strip()):
            yield "YAML would drop what follows the quotes, as a comment. Move it inside, or put a space after its #."
        if node.style == '"' and (escape := unmeant_escape("\n".join(self._written(node)))):
            yield f"YAML would make {escape} a control character. Use single quotes, or double the backslash."
        if node.style != "|" and self._folds_a_list(node):
            yield "YAML would join this list into one line. To keep the lines, begin the text with | and a new line."
        if key and not (node.value or node.style) and not self._rest_of_line(key).lstrip().startswith(":"):
            yield "has no value. Within { }, a comma ends text, so put text that holds , or { in quotes."

    def _cutting_comment(self, node: yaml.ScalarNode, key: yaml.Node | None, shape: Shape) -> str | None:
        """A tag is meant as text wherever it stands. `# this` may be too, but only after a sentence."""
        is_prose = (key and key.value in _PROSE) or (not shape.choices and " " in node.value)
        rest = self._rest_of_line(node).strip()
        if not rest and key and is_prose:  # text can go on in the lines below, if they are indented
            following = map(self.lines.__getitem__, range(node.end_mark.line + 1, len(self.lines)))
            below = next(filter(str.strip, following), "")
            rest = below.strip() if len(below) - len(below.lstrip()) > key.start_mark.column else ""
        return rest if _TAG.match(rest) or (is_prose and rest.startswith("#")) else None

    def _folds_a_list(self, node: yaml.ScalarNode) -> bool:
        """One item alone may be a dash that a wrapped sentence happens to begin a line with."""
        written, kept = (
            sum(map(bool, map(_LIST_ITEM.match, lines))) for lines in (self._written(node), node.value.split("\n"))
        )
        return written > max(kept, 1)

    def _rest_of_line(self, node: yaml.Node) -> str:
        return self.lines[node.end_mark.line][node.end_mark.column : node.end_mark.column + 200]

    def _written(self, node: yaml.Node) -> list[str]:
        lines = self.lines[node.start_mark.line : node.end_mark.line + 1]
        if len(lines) == 1:
            return [lines[0][node.start_mark.column : node.end_mark.column]]
        return [lines[0][node.start_mark.column :], *lines[1:-1], lines[-1][: node.end_mark.column]]


def unmeant_escape(quoted: str) -> str | None:
    """In double-quoted text as it is written: the `\\t` of a Windows path, or the `\\b` of a regular expression."""
    if path := _WINDOWS_PATH.search(quoted):
        return path[0][2:4]
    return next(filter(_RARELY_MEANT.fullmatch, _ESCAPE.findall(quoted)), None)
