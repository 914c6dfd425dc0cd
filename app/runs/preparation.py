"""What comes before a step can begin: the run's playbook, its task's last success, its `when` and its items."""

import json
from collections.abc import Collection
from dataclasses import dataclass

from app.definitions.playbooks.library import Library
from app.definitions.playbooks.models import Version
from app.definitions.playbooks.placeholders import reaches
from app.definitions.playbooks.steps import LARGEST_LIST_BYTES, MOST_ITEMS
from app.definitions.tasks.models import Task
from app.expressions.messages import ConditionRequest, ListRequest
from app.expressions.sandbox import Sandbox
from app.expressions.syntax import Path, paths_read
from app.kit.clock import now
from app.kit.errors import BadRequest
from app.kit.links import Links
from app.runs.items import Item
from app.runs.machine import items, lifecycle, steps
from app.runs.models import Run, State
from app.runs.names import names_for
from app.runs.storage.successes import Successes


@dataclass(frozen=True)
class Preparation:
    """Each method returns the run as it should be stored next, and stores nothing."""

    playbooks: Library
    successes: Successes
    sandbox: Sandbox
    links: Links

    def load_playbook(self, run: Run, version: Version, *, read_only: bool = False) -> Run:
        return steps.load_playbook(run, version, read_only=read_only, url=self.links.run(run.run_id))

    async def load_previous(self, run: Run) -> Run:
        return steps.load_previous(run, await self.successes.last(run.task_id))

    async def evaluate_when(self, run: Run) -> Run:
        """Raises `OverCapacity` if the sandbox is busy."""
        step = run.current_step
        assert step.when
        paths = paths_read(step.when)
        if problem := steps.cut_result(run, paths):
            return lifecycle.abort(run, problem, now())
        reply = await self.sandbox.evaluate(run.workspace, run.task_id, ConditionRequest(step.when, *_seen(run, paths)))
        if reply.fault:
            return lifecycle.abort(run, f"Step {step.name!r}: {reply.fault}", now())
        return steps.skip(run, reply.mismatch, now()) if reply.mismatch else steps.let_run(run)

    async def list_items(self, run: Run) -> tuple[Run, list[Item]]:
        """The items have to be stored before the run. Raises `OverCapacity` if the sandbox is busy."""
        step = run.current_step
        assert step.for_each
        paths = [path for each in step.expressions_due for path in paths_read(each)]
        if problem := steps.cut_result(run, paths):
            return lifecycle.abort(run, problem, now()), []
        request = ListRequest(step.for_each, step.item_condition, MOST_ITEMS, LARGEST_LIST_BYTES, *_seen(run, paths))
        reply = await self.sandbox.evaluate(run.workspace, run.task_id, request)
        if reply.fault:
            return lifecycle.abort(run, f"Step {step.name!r}: {reply.fault}", now()), []
        return items.list_items(run, reply.items, now())

    async def preview(self, run: Run, task: Task | None = None) -> Run:
        """A new run at the first step that it would begin, or skipped. Raises `BadRequest` if it would fail first.

        With `for_each`, it has the prompt of its first item.
        """
        if ref := run.plan.playbook:
            finding = self.playbooks.resolve(ref, task) if task else self.playbooks.published(ref, None)
            run = self.load_playbook(run, await finding)
        if run.needs_previous:
            run = await self.load_previous(run)
        listed: list[Item] = []
        while not run.state.finished and ((step := run.current_step).undecided or step.unlisted):
            run, listed = (await self.evaluate_when(run), []) if step.undecided else await self.list_items(run)
        if run.state is State.SKIPPED:
            return run
        first = next((items.run_of(each, run, run.step) for each in listed if each.state is State.QUEUED), run)
        if error := run.error or steps.problem(first):
            raise BadRequest(error)
        return steps.at_step(run, run.step) if first is run else items.with_prompt_of(first, run)


def _seen(run: Run, paths: Collection[Path]) -> tuple[str, bytes | None, str]:
    """What an expression that reads `paths` is given: the names as JSON, and the delivery's body with its type."""
    raw = run.origin.delivery if reaches(paths, "payload") else None
    return json.dumps(names_for(run, paths), default=str), raw.body if raw else None, raw.content_type if raw else ""
