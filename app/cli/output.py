"""What a command prints and exits with. All text goes through here, so that nobody's can steer the terminal."""

import json
import os
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from enum import IntEnum

import typer

from app.kit.terminal import printable


class Exit(IntEnum):
    NO = 1  # the command worked, and its answer is bad news
    INVALID = 2
    NOT_FOUND = 3
    DENIED = 4
    UNAVAILABLE = 5
    NEEDS_REVIEW = 6
    TIMED_OUT = 7
    INTERRUPTED = 130
    PIPE_CLOSED = 141


class Failure(Exception):
    """`main` prints the lines, and exits with the code."""

    def __init__(self, code: Exit, *lines: str) -> None:
        super().__init__(*lines)
        self.code, self.lines = code, lines


WIDEST_CELL = 60
COLOURS = {
    **dict.fromkeys(("success", "accepted", "enabled", "ready", "ok"), "green"),
    **dict.fromkeys(("failed", "rejected", "blocked", "error", "over_capacity"), "red"),
    **dict.fromkeys(("needs_review", "waiting_approval", "paused", "needs_setup", "warning"), "yellow"),
}


def say(text: str = "", *, colour: str | None = None, stderr: bool = False, end: str = "\n") -> None:
    """Whatever is not the result belongs on `stderr`, so that a pipe gets the result alone."""
    _write(_paint(printable(text.replace("\r\n", "\n"), keep="\n\t"), colour) + end, stderr=stderr)


def say_line(text: str, *, colour: str | None = None, stderr: bool = False) -> None:
    """For text that must not pass for several lines of ours."""
    say(printable(text), colour=colour, stderr=stderr)


def warn(text: str) -> None:
    say_line(text, colour="yellow", stderr=True)


def say_json(value: object, *, indent: int | None = 2) -> None:
    _write(json.dumps(value, indent=indent) + "\n")  # ASCII, with every control character escaped


def table(rows: Sequence[Mapping[str, object]], empty: str = "") -> None:
    """Ids are never cut, since they are there to be copied."""
    if not rows:
        say(empty, stderr=True)
        return
    headings = list(rows[0])
    lines = [headings, *([_cell(row[name], whole=name.endswith("ID")) for name in headings] for row in rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, widths, strict=True)
        _write("  ".join(_paint(c, COLOURS.get(c)) + " " * (width - _width(c)) for c, width in cells).rstrip() + "\n")


def facts(named: Mapping[str, object]) -> None:
    """A name and a value on each line, without those that have no value."""
    shown = {name: value for name, value in named.items() if value not in (None, "", [], {})}
    width = max(map(len, shown), default=0) + 2
    for name, value in shown.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        say(f"{name:<{width}}" + text.strip().replace("\n", "\n" + " " * width))


def paragraph(heading: str, text: str | None) -> None:
    if text:
        say(f"\n{heading}:")
        say("\n".join(f"  {line}".rstrip() for line in text.rstrip().split("\n")))


def local_time(moment: str | None) -> str | None:
    return moment and datetime.fromisoformat(moment).astimezone().strftime("%Y-%m-%d %H:%M:%S")


def listed(words: Iterable[object]) -> str:
    return ", ".join(map(str, words))


def _cell(value: object, *, whole: bool) -> str:
    text = printable(" ".join(str("-" if value in (None, "") else value).split()))
    return text if whole or len(text) <= WIDEST_CELL else f"{text[: WIDEST_CELL - 1]}…"


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in text if not unicodedata.combining(char))


def _paint(text: str, colour: str | None) -> str:
    return typer.style(text, fg=colour) if colour and not os.environ.get("NO_COLOR") else text


def _write(text: str, *, stderr: bool = False) -> None:
    try:
        typer.echo(text, nl=False, err=stderr)  # which drops our colours unless this is a terminal
    except OSError as error:
        # What is left in the buffer would fail once more as Python exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), (sys.stderr if stderr else sys.stdout).fileno())
        if isinstance(error, BrokenPipeError):
            raise Failure(Exit.PIPE_CLOSED) from None
        raise Failure(Exit.INVALID, f"The output cannot be written: {error.strerror}.") from None
