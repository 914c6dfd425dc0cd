"""Shadow runs. They are finished before they are stored, so they never join a queue and no worker can start one."""

from dataclasses import dataclass

from app.definitions.playbooks.library import Library
from app.definitions.playbooks.placeholders import TooLong
from app.kit.clock import now
from app.kit.errors import BadRequest
from app.runs.machine.lifecycle import finish
from app.runs.machine.steps import at_step, load_playbook
from app.runs.message import message_for
from app.runs.models import Reason, Run, State


@dataclass(frozen=True)
class Shadow:
    library: Library

    async def finish(self, run: Run) -> Run:
        if run.state.finished:
            return run
        verdict = "Shadow mode: no agent was called."
        if run.plan.playbook:
            try:
                run = load_playbook(run, await self.library.resolve(run.plan.playbook, run.owner_id))
                run = at_step(run, 0)
            except (BadRequest, TooLong) as problem:
                verdict += f" The run would have failed: {problem}"
        return finish(run, State.SKIPPED, Reason.SHADOW, verdict, now())


def shadow_message(run: Run) -> str | None:
    """Made when it is asked for, so that the payload is stored once and expires in one place."""
    whole = run.request_prompt is not None and not run.origin.payload_expired
    return message_for(run) if run.reason is Reason.SHADOW and whole else None
