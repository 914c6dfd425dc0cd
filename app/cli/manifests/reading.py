"""One YAML document as plain data, read with the schema at hand, and with the line of each value."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches

import yaml

from app.cli.manifests.pitfalls import LINE_BREAK, Source
from app.cli.manifests.shapes import Shape

Path = tuple[str | int, ...]

DEEPEST = 30
LARGEST_EXPANSION = 2 * 2**20  # in characters, and as much as the server takes
NODE_COST = 10
# JSON is YAML too, but for an escaped pair, as for an emoji, and for characters that YAML refuses or takes as breaks.
_UNLIKE_YAML = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|[\x7f-\x9f\u2028\u2029\ufffe\uffff]", re.IGNORECASE)
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"(\s*:)?')
_QUOTE_IT = "If this is text, put it in quotes."


class InvalidYaml(Exception):
    def __init__(self, line: int, reason: str) -> None:
        super().__init__(reason)
        self.line = line


@dataclass
class YamlDocument:
    content: object = None
    lines: dict[Path, int] = field(default_factory=dict)
    mistakes: list[tuple[int, Path, str]] = field(default_factory=list)


def read_documents(source: bytes, shape: Shape) -> list[YamlDocument]:
    is_json = _is_json(source)
    text = source.decode(json.detect_encoding(source), "surrogatepass" if is_json else "replace")
    if is_json:
        source = _UNLIKE_YAML.sub(_yaml_escape, _JSON_STRING.sub(_explicit_key, text)).encode(errors="surrogatepass")
    try:
        unused_anchors = _scan(source)
        reader = _Reader(None if is_json else Source(LINE_BREAK.split(f"{text}\n"), unused_anchors))
        return [reader.document(root, shape) for root in yaml.compose_all(source, yaml.CBaseLoader)]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        began = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        advice = (
            "Look for a tab, a no-break space or a code fence, and quote text that begins with a sign or holds ': '."
        )
        raise InvalidYaml(line, f"not valid YAML: {error.problem}{began}. {advice}") from None
    except yaml.reader.ReaderError as error:
        line = source[: error.position].count(b"\n") + 1
        raise InvalidYaml(line, f"not plain text ({error.reason}). Save the file as UTF-8.") from None


def _is_json(source: bytes) -> bool:
    try:
        return isinstance(json.loads(source), dict)
    except (ValueError, RecursionError):
        return False


def _explicit_key(found: re.Match[str]) -> str:
    """Without the question mark, YAML wants a key's colon on the same line and within 1,024 characters."""
    return f"? {found[0]}" if found[1] else found[0]


def _yaml_escape(found: re.Match[str]) -> str:
    """An escaped backslash is matched too, so that its second half is not taken to begin an escape."""
    character = json.loads(f'"{found[0]}"')
    return f"\\U{ord(character):08x}"


def _scan(source: bytes) -> set[tuple[int, int]]:
    """Checks the depth before libyaml recurses into it. Gives the line and column of each scalar's unused anchor."""
    depth, anchored, used = 0, dict[tuple[int, int], str](), set[str | None]()
    for count, event in enumerate(yaml.parse(source, yaml.CBaseLoader)):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        line = event.start_mark.line + 1 if event.start_mark else 1
        _require_within_limits(line, depth, count * NODE_COST)
        if tag := getattr(event, "tag", None):
            raise InvalidYaml(line, f"YAML tags, such as {tag}, are not supported. {_QUOTE_IT}")
        if isinstance(event, yaml.AliasEvent):
            used.add(event.anchor)
        elif isinstance(event, yaml.ScalarEvent) and event.anchor and event.start_mark:
            anchored[event.start_mark.line, event.start_mark.column] = event.anchor
    return {place for place, anchor in anchored.items() if anchor not in used}


def _require_within_limits(line: int, depth: int, size: int) -> None:
    if depth > DEEPEST:
        raise InvalidYaml(line, f"nested more than {DEEPEST} levels deep.")
    if size > LARGEST_EXPANSION:
        raise InvalidYaml(line, f"holds more than {LARGEST_EXPANSION} characters, counting each use of an alias.")


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


class _Reader:
    def __init__(self, source: Source | None) -> None:
        """JSON needs no `source`, as it has no pitfalls."""
        self._source = source
        self._size = 0
        self._document = YamlDocument()

    def document(self, root: yaml.Node, shape: Shape) -> YamlDocument:
        self._document = YamlDocument(lines={(): _line(root)})
        self._document.content = self._value(root, shape, ())
        return self._document

    def _count(self, node: yaml.Node, depth: int) -> None:
        self._size += NODE_COST + (len(node.value) if isinstance(node, yaml.ScalarNode) else 0)
        _require_within_limits(_line(node), depth, self._size)

    def _value(self, node: yaml.Node, shape: Shape, path: Path, key: yaml.Node | None = None) -> object:
        self._count(node, len(path))
        if isinstance(node, yaml.ScalarNode):
            return self._scalar(node, shape, path, key)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, shape, path)
        self._document.lines |= {(*path, index): _line(item) for index, item in enumerate(node.value)}
        return [self._value(item, shape.item, (*path, index)) for index, item in enumerate(node.value)]

    def _scalar(self, node: yaml.ScalarNode, shape: Shape, path: Path, key: yaml.Node | None) -> object:
        if self._source is None:
            return node.value if node.style else json.loads(node.value)
        if path:
            self._document.mistakes += [(_line(node), path, each) for each in self._source.pitfalls(node, key, shape)]
        return node.value if node.style else shape.meaning(node.value)

    def _mapping(self, node: yaml.MappingNode, shape: Shape, path: Path) -> dict[str, object]:
        pairs = {key.value: (key, value) for key, value in self._pairs(node, path, len(path))}
        if "type" in pairs:
            shape = shape.tagged(pairs["type"][1].value)
        content, known = {}, shape.keys
        for name, (key, value) in pairs.items():
            self._document.lines[*path, name] = _line(key)
            if not path and name.startswith("x-"):
                continue
            if known and name not in known:
                self._document.mistakes.append((_line(key), (*path, name), _unknown(name, shape.advisable_keys)))
            else:
                content[name] = self._value(value, shape.field(name), (*path, name), key)
        return content

    def _pairs(self, node: yaml.Node, path: Path, depth: int) -> Iterator[tuple[yaml.Node, yaml.Node]]:
        """Those that `<<` merges in come first, so that the mapping's own replace them."""
        if not isinstance(node, yaml.MappingNode):
            raise InvalidYaml(_line(node), "<< takes a mapping, or a list of mappings.")
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        self._count(node, depth)
        for key, value in node.value:
            self._count(key, depth)
            if not isinstance(key, yaml.ScalarNode):
                raise InvalidYaml(_line(key), f"a key must be a word. {_QUOTE_IT}")
            if key.value in own:
                repeated = f"is repeated: it is also on line {_line(own[key.value][0])}. Remove one, or join the two."
                self._document.mistakes.append((_line(key), (*path, key.value), repeated))
            own[key.value] = (key, value)
        if "<<" in own and not own["<<"][0].style:  # type: ignore[attr-defined]
            merged = own.pop("<<")[1]
            for source in reversed(merged.value) if isinstance(merged, yaml.SequenceNode) else [merged]:
                yield from self._pairs(source, path, depth + 1)
        yield from own.values()


def _unknown(name: str, known: list[str]) -> str:
    close = [key for key in known if f"_{name.lower()}_" in f"_{key}_"] or get_close_matches(name.lower(), known, n=1)
    return "unknown key. " + (
        f"Did you mean {close[0]}?" if close else f"The keys here are {', '.join(sorted({*known}))}."
    )
