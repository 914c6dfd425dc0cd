"""A comparison, and its result for each past run."""

from datetime import datetime
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, Field, computed_field

from app.agents.usage import Usage
from app.definitions.playbooks.models import Version
from app.definitions.tasks.models import Task
from app.kit.ids import derived_id
from app.runs.journal import json_value
from app.runs.models import State

MOST_RUNS = 50

ComparisonState = Literal["running", "finished", "stopped", "cancelled"]


class ComparisonHeader(BaseModel):
    id: str
    task_id: str
    state: ComparisonState = Field("running", description="`stopped` if the remaining runs could not be tried.")
    error: str | None = Field(None, description="Why it stopped.")
    requested_by: str
    acts_as: str | None = Field(description="Whose agents, tokens and limits it uses.")
    run_ids: list[str] = Field(description="The past runs, newest first.")
    created_at: datetime
    finished_at: datetime | None = None
    expires_at: datetime = Field(description="When it is deleted.")


class Comparison(ComparisonHeader):
    # As text, since MongoDB can hold neither every key nor every number.
    task_json: str
    playbook_json: str | None = None

    @cached_property
    def task(self) -> Task:
        return Task.model_validate_json(self.task_json)

    @cached_property
    def playbook(self) -> Version | None:
        return Version.model_validate_json(self.playbook_json) if self.playbook_json else None

    def rerun_id(self, run_id: str) -> str:
        """Of the changed definition's run for this past one."""
        return derived_id("comparison", self.id, run_id)

    @property
    def rerun_ids(self) -> list[str]:
        return [self.rerun_id(each) for each in self.run_ids]


class Write(BaseModel):
    step: str
    tool: str
    arguments: str = Field(description="JSON text. It is marked if it is cut.")
    needs_approval: bool = Field(description="Its grant is `ask`.")


class Side(BaseModel):
    """What one of the two definitions made of a delivery."""

    state: State
    error: str | None = None
    answer: str | None = Field(None, description="It is marked if it is cut.")
    output_json: str | None = Field(None, exclude=True)
    writes: list[Write] = Field([], description="In order. A long list is cut short of `write_count`.")
    write_count: int = 0
    gates: list[str] = Field([], description="The steps that it reached which ask for approval first.")
    usage: Usage | None = None

    @computed_field(description="As a run's.")  # type: ignore[prop-decorator]
    @property
    def output(self) -> Any:
        return json_value(self.output_json or "null")


Difference = Literal["state", "answer", "output", "writes"]


class Result(BaseModel):
    run_id: str = Field(description="The past run.")
    time: datetime = Field(description="Its `run.time`.")
    before: Side = Field(description="What it did.")
    after: Side = Field(description="What the changed definition did. Its writes were not made.")
    differences: list[Difference]
    replayed_reads: int = Field(description="Calls to read tools that the past run's journal answered.")
    live_reads: int = Field(description="Those that it could not, which were made and saw today's data.")
