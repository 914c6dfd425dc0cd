"""What a check found, for people and for programs."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Literal

from app.kit.terminal import printable

Severity = Literal["error", "warning"]


@dataclass
class Finding:
    """An error is something that will not work. A warning is something that works, though perhaps not as expected."""

    severity: Severity
    code: str
    problem: str
    advice: str
    task_id: str | None = None
    owner_id: str | None = None


error, warning = partial(Finding, "error"), partial(Finding, "warning")


@dataclass(frozen=True)
class MigrationReport:
    tasks: int
    findings: list[Finding]

    def count(self, severity: Severity) -> int:
        return sum(finding.severity == severity for finding in self.findings)

    def text(self) -> str:
        return "\n".join(map(printable, self._lines()))

    def _lines(self) -> Iterator[str]:
        for heading, findings in groupby(self.findings, _heading):
            yield heading
            for finding in findings:
                yield f"  {finding.severity}: {finding.problem}"
                yield f"    {finding.advice}"
            yield ""
        errors, warnings = counted(self.count("error"), "error"), counted(self.count("warning"), "warning")
        yield f"Checked {counted(self.tasks, 'task')}: {errors}, {warnings}. Nothing was changed."


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _heading(finding: Finding) -> str:
    return "The service" if finding.task_id is None else f"Task {finding.task_id} ({finding.owner_id or 'no owner'})"
