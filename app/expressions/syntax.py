"""What can be told of a JMESPath expression without evaluating it. This is quick, and needs no sandbox."""

from typing import Any

import jmespath
from jmespath.exceptions import IncompleteExpressionError, JMESPathError, LexerError, ParseError
from jmespath.functions import Functions

from app.expressions.messages import short
from app.senders.json_text import as_json

Node = dict[str, Any]  # of a parsed expression
Path = tuple[str | int | None, ...]  # keys and indexes. None stands for each item of a list

LITERALS = "Put text in single quotes, and true, false and numbers in backticks."

_CHAINS = ("subexpression", "index_expression", "pipe")


class BadExpression(ValueError):
    pass


def paths_read(expression: str) -> list[Path]:
    """Each once, in order. The empty path is the whole value. Raises `BadExpression`."""
    paths: list[Path] = []
    try:
        _read(dict(jmespath.compile(expression).parsed), (), paths)
    except BadExpression:
        raise
    except (JMESPathError, ValueError) as error:
        raise BadExpression(f"not JMESPath: {_mistake(expression, error)}.") from None
    except RecursionError:
        raise BadExpression("the expression is nested too deep.") from None
    return list(dict.fromkeys(paths))


def is_true(value: object) -> bool:
    """Unlike Python, JMESPath holds 0 true."""
    return not (value is None or value is False or value in ("", [], {}))


def spell(path: Path) -> str:
    """As JMESPath."""

    def part(each: str | int | None) -> str:
        if isinstance(each, str):
            return f".{each if each.isascii() and each.isidentifier() else as_json(each)}"
        return f"[{'*' if each is None else each}]"

    return "".join(map(part, path)).removeprefix(".") or "@"


def _mistake(expression: str, error: Exception) -> str:
    """The parser's own words name its tokens, which mean nothing to whoever wrote the expression."""
    if not isinstance(error, ParseError):
        return short(str(error).splitlines()[0].rstrip(":"))
    at = error.lexer_position if isinstance(error, LexerError) else error.lex_position
    if isinstance(error, IncompleteExpressionError) or not expression[at:].strip():
        return "it ends too soon"
    return f"it cannot be read from character {at + 1} on: {short(expression[at:].strip().splitlines()[0])}"


def _read(node: Node, at: Path | None, paths: list[Path]) -> None:
    if (path := _follow(node, at, paths)) is not None:
        paths.append(path)


def _follow(node: Node, at: Path | None, paths: list[Path]) -> Path | None:
    """Where the node's value is, if it is applied at `at`. None is a value that was computed from `paths`."""
    kind, children = node["type"], node["children"]
    if kind in ("field", "index"):
        return None if at is None else (*at, node["value"])
    if kind in ("current", "identity"):
        return at
    if kind in _CHAINS:
        for child in children:
            at = _follow(child, at, paths)
        return at
    if kind.endswith("projection"):
        _project(node, at, paths)
        return None
    if kind == "flatten":
        return _follow(children[0], at, paths)
    if kind == "slice":
        return at
    if kind == "function_expression":
        _check_call(node)
    for child in children:
        _read(child, None if kind == "expref" else at, paths)
    return None


def _project(node: Node, at: Path | None, paths: list[Path]) -> None:
    source, *of_each = node["children"]
    if (path := _follow(source, at, paths)) is not None:
        paths.append(path)
    item = None if path is None or node["type"] == "value_projection" else (*path, None)
    for child in of_each:
        _read(child, item, paths)


def _check_call(node: Node) -> None:
    """The parser leaves a misspelt function to be found by the first value that reaches it."""
    function = Functions.FUNCTION_TABLE.get(node["value"])
    if function is None:
        raise BadExpression(f"JMESPath has no function {short(node['value'])}().")
    wanted, given = function["signature"], len(node["children"])
    if given < len(wanted) or (given > len(wanted) and not (wanted and wanted[-1].get("variadic"))):
        raise BadExpression(f"{node['value']}() takes {len(wanted)} argument(s), not {given}.")
