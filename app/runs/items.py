"""The items of a step that has `for_each`.

While it is worked on, an item is a run of that one step (`app.runs.machine.items`), so it is called, retried and
reviewed by the same rules. What is stored of it is only what differs from the run that it belongs to.
"""

import json
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from app.agents.text import CUT_MARK
from app.agents.usage import Usage
from app.runs.approvals import Approval
from app.runs.models import Attempt, Call, Reason, Response, Run, Scheduling, State, UnknownWrite

DONE = (State.SUCCESS, State.SKIPPED)


class Item(BaseModel, frozen=True):
    index: int
    value_json: str  # as text, since MongoDB can hold neither every key nor every number
    version: str | None = None
    queued_at: datetime  # its run's when it last changed, so another time means that the run was resumed since
    workspace: str  # likewise, for a hand-over

    state: State = State.QUEUED
    reason: Reason | None = None
    error: str | None = None
    finished_at: datetime | None = None
    attempts: list[Attempt] = []
    approvals: list[Approval] = []
    calls: list[Call] = []
    unknown_write: UnknownWrite | None = None
    usage: Usage | None = None
    output_json: str | None = None
    response: Response = Response()
    scheduling: Scheduling = Scheduling()

    @classmethod
    def of(cls, run: Run) -> "Item":
        own = {"index": run.item, "value_json": run.item_json, "output_json": run.current_step.output_json}
        return cls(**vars(run) | own)

    @property
    def value(self) -> Any:
        return json.loads(self.value_json)

    @property
    def output(self) -> Any:
        return json.loads(self.output_json or "null")

    @property
    def cut(self) -> bool:
        """Its element is only the beginning of what was answered."""
        return not self.output_json and (self.response.result or "").endswith(CUT_MARK)

    @property
    def as_element(self) -> str:
        """Its place in the step's output, as JSON: its own output, or else its answer. Null if it was skipped."""
        return self.output_json or json.dumps(self.response.result, ensure_ascii=False)
