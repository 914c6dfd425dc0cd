"""What an agent's tool servers really offer it, in words for `doctor` and a task's check."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from app.agents.tools.grants import Grant
from app.agents.tools.interface import Tool

MOST_NAMED = 20  # for each grant


@dataclass(frozen=True)
class Survey:
    tools: list[Tool]
    unmatched_grants: list[str]  # the operator's patterns that match none of a server's tools
    flaws: list[str]  # a sentence for each granted tool whose schema is wrong
    doubtful_reads: list[str]  # tools that only a * grants as read, and that write by their server's account
    unmatched_patterns: list[str] = field(default_factory=list)  # a task's or a step's, which match no granted tool

    @classmethod
    def merged(cls, surveys: Sequence[Self]) -> Self:
        return cls(
            [*{tool.name: tool for each in surveys for tool in each.tools}.values()],
            sorted({pattern for each in surveys for pattern in each.unmatched_grants}),
            sorted({flaw for each in surveys for flaw in each.flaws}),
            sorted({tool for each in surveys for tool in each.doubtful_reads}),
        )

    @property
    def summary(self) -> str:
        granted = {grant: [tool.name for tool in self.tools if tool.grant is grant] for grant in Grant}
        groups = [f"{_some_of(names)} ({grant})" for grant, names in granted.items() if names]
        return f"Granted tools: {'; '.join(groups) or 'none'}."

    @property
    def problems(self) -> list[str]:
        found = {
            "These grants in AGENTS_FILE match no tool": self.unmatched_grants,
            "The task names these, which match no tool that it is granted": self.unmatched_patterns,
            "A * grants these as read, so a crash can repeat them, but their server says that they write": (
                self.doubtful_reads
            ),
        }
        return [f"{what}: {_some_of(names)}." for what, names in found.items() if names] + self.flaws[:MOST_NAMED]


def _some_of(names: list[str]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
