"""Which of a server's tools an agent may call, and how. What a server says of its own tools plays no part."""

from collections.abc import Collection, Iterable
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import Annotated, ClassVar

from pydantic import BeforeValidator, Field, StringConstraints

from app.kit.config_files import Section
from app.kit.settings import split_names
from app.kit.validation import in_words

ServerName = Annotated[
    str,
    StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,31}$"),
    in_words("must be 1 to 32 letters, digits, _ and -, and begin with a letter"),
]
ToolName = Annotated[
    str,
    StringConstraints(strip_whitespace=True, pattern=r"^[A-Za-z0-9_-]{1,32}\.[A-Za-z0-9_./-]{1,128}$"),
    in_words("must be a server's name, a dot and a tool's name, such as github.get_diff"),
]
ToolPattern = Annotated[
    str,
    StringConstraints(strip_whitespace=True, pattern=r"^[A-Za-z0-9_*-]{1,32}\.[A-Za-z0-9_./*-]{1,128}$"),
    in_words("must be a server's name, a dot and a tool's name, where * stands for anything, such as github.get_*"),
]
ToolPatterns = Annotated[list[ToolPattern], Field(max_length=100)]
"""What a task or a step narrows its agent's tools to."""

_Pattern = Annotated[
    str,
    StringConstraints(strip_whitespace=True, pattern=r"^[A-Za-z0-9_./*-]{1,128}$"),
    in_words("must be a tool's name, where * stands for anything"),
]
_Patterns = Annotated[list[_Pattern], BeforeValidator(split_names)]


class Grant(StrEnum):
    """From the least strict to the most."""

    READ = "read"  # made at once, and made again after a crash
    WRITE = "write"  # recorded first, and never made again unasked
    ASK = "ask"  # a write that first waits for approval of its arguments


class Grants(Section):
    """One agent's patterns for one server."""

    expected: ClassVar[str] = 'a mapping of read, write or ask to tools, such as {read: ["get_*"], ask: [delete]}'

    read: _Patterns = Field([])
    write: _Patterns = Field([])
    ask: _Patterns = Field([])

    def patterns(self, grant: Grant) -> list[str]:
        return {Grant.READ: self.read, Grant.WRITE: self.write, Grant.ASK: self.ask}[grant]

    def of(self, tool: str) -> Grant | None:
        """The strictest grant that matches."""
        return next((grant for grant in reversed(Grant) if matches(tool, self.patterns(grant))), None)


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def unmatched(patterns: Iterable[str], names: Collection[str]) -> list[str]:
    return [pattern for pattern in patterns if not any(fnmatchcase(name, pattern) for name in names)]
