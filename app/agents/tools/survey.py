"""What an agent's tool servers really offer it, in words for `doctor` and a task's check."""

from dataclasses import dataclass

from app.agents.tools.grants import Grant
from app.agents.tools.interface import Tool

MOST_NAMED = 20  # for each grant


@dataclass(frozen=True)
class Survey:
    tools: list[Tool]
    unmatched_grants: list[str]  # the operator's patterns that match none of a server's tools
    unmatched_filters: list[str]  # a task's or a step's patterns that match no granted tool
    flaws: list[str]  # a sentence for each granted tool whose schema is wrong

    @property
    def summary(self) -> str:
        granted = {grant: [tool.name for tool in self.tools if tool.grant is grant] for grant in Grant}
        groups = [f"{_some_of(names)} ({grant})" for grant, names in granted.items() if names]
        return f"Tools: {'; '.join(groups) or 'none'}."

    @property
    def problems(self) -> list[str]:
        unmatched = {
            "These grants in AGENTS_FILE match no tool": self.unmatched_grants,
            "These patterns in `tools` match none that the agent may use here": self.unmatched_filters,
        }
        return [f"{what}: {_some_of(names)}." for what, names in unmatched.items() if names] + self.flaws[:MOST_NAMED]


def _some_of(names: list[str]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
