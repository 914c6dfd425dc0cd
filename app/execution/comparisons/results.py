"""A past run and its rerun, side by side."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from app.agents.directory import Directory
from app.agents.interface import Ending
from app.agents.text import shorten
from app.agents.tools.grants import Grant
from app.execution.comparisons.tools import key_of, made_in
from app.kit.fields import pick, same_json
from app.runs.comparisons.models import Comparison, Difference, Result, Side, Write
from app.runs.journal import JournalEntry, json_text
from app.runs.machine.steps import LARGEST_STEP_RESULT_BYTES
from app.runs.models import Run
from app.runs.steps import AgentStep

MOST_WRITES = 50
LONGEST_ARGUMENTS_BYTES = 16 * 2**10


@dataclass(frozen=True)
class JournaledRun:
    run: Run
    calls: Sequence[JournalEntry]

    @property
    def writes(self) -> list[JournalEntry]:
        """Those that it asked for, whether or not they were approved and worked."""
        writes = (each for each in self.calls if each.grant in (Grant.WRITE, Grant.ASK))
        return [each for each in writes if each.state not in ("refused", Ending.NOT_STARTED)]


def result_of(comparison: Comparison, before: JournaledRun, after: JournaledRun, directory: Directory) -> Result:
    gated_before = [step.name for step in before.run.steps if isinstance(step, AgentStep) and step.approval]
    gated_after = (
        [step.name for step in comparison.playbook.definition.steps if step.approval] if comparison.playbook else []
    )
    same: dict[Difference, bool] = {
        "state": before.run.state is after.run.state,
        "answer": _answer(before.run) == _answer(after.run),
        "output": same_json(before.run.output, after.run.output),
        "writes": Counter(map(key_of, before.writes)) == Counter(map(key_of, after.writes)),
    }
    known = set(map(key_of, made_in(before.calls)))
    replayed = Counter(key_of(each) in known for each in made_in(after.calls) if each.grant is Grant.READ)
    return Result(
        run_id=before.run.run_id,
        time=before.run.time,
        before=_side(before, gated_before, directory),
        after=_side(after, gated_after, directory),
        differences=[name for name, holds in same.items() if not holds],
        replayed_reads=replayed[True],
        live_reads=replayed[False],
    )


def _answer(run: Run) -> str | None:
    """The last that a model gave. What a later tool step returned is no answer, and a rerun's is made up."""
    attempt = run.last_attempt_sent
    return run.steps[attempt.step].result if attempt and run.last_call_sent is not run.calls[-1] else run.result


def _side(journaled: JournaledRun, gated: Collection[str], directory: Directory) -> Side:
    run, writes, answer = journaled.run, journaled.writes, _answer(journaled.run)
    reached = dict.fromkeys(run.steps[attempt.step].name for attempt in run.attempts)
    return Side(
        **pick(run, ["state", "error", "usage"]),
        answer=answer and shorten(answer, LARGEST_STEP_RESULT_BYTES),
        output_json=json_text(run.output),
        writes=[_write(run, each, directory) for each in writes[:MOST_WRITES]],
        write_count=len(writes),
        gates=[name for name in reached if name in gated],
    )


def _write(run: Run, entry: JournalEntry, directory: Directory) -> Write:
    step, tool = run.steps[entry.step], entry.tool or ""
    grant_today = directory.tools_of(step.dynamic_agent_id or "").grant_of(tool)  # a rerun's journal has no `ask`
    arguments = shorten(entry.arguments or "", LONGEST_ARGUMENTS_BYTES)
    return Write(step=step.name, tool=tool, arguments=arguments, needs_approval=Grant.ASK in (entry.grant, grant_today))
