"""Runs as requests and replies."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, computed_field

from app.fields import Inputs, NotBlank
from app.runs.models import RunRecord, Status


class RunView(RunRecord):
    abridged: bool = Field(False, description="In a list: the texts, events and steps were left out for their size.")
    message: str | None = Field(None, description="Of a shadow run, read by its id: what the agent would be sent.")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> Status:
        return self.state.status


class RunRequest(BaseModel):
    inputs: Inputs = Field({}, description="Laid over the task's own inputs.")


class RunIds(BaseModel):
    run_ids: list[Annotated[str, Field(max_length=200), NotBlank]] = Field(min_length=1, max_length=500)


class Resumption(BaseModel):
    run_id: str
    resumed: bool
    detail: str | None = Field(None, description="Why not.")


class FollowUpText(BaseModel):
    user_text: str = Field(min_length=1, max_length=10_000)


class FollowUpAccepted(BaseModel):
    status: Literal["accepted"] = "accepted"
    task_id: str
    run_id: str
    parent_run_id: str
