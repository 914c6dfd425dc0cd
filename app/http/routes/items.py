"""Routes that read the items of a step that has `for_each`."""

from datetime import datetime
from typing import Annotated, Any, Self

from fastapi import Depends, Path, Query
from pydantic import BaseModel, Field

from app.agents.stored_events import Piece, piece_of
from app.agents.usage import Usage
from app.control.runs import RunControl
from app.definitions.playbooks.steps import MOST_ITEMS
from app.http.dependencies import CurrentCaller, Part
from app.http.routing import json_router
from app.kit.errors import NotFound
from app.runs.items import Item
from app.runs.models import Attempt, Reason, Run, State
from app.runs.storage.store import RunStore

router = json_router("runs")

StepIndex = Annotated[int, Path(ge=0, description="The step's index.")]


class ItemView(BaseModel):
    index: int = Field(description="Its place in the list, from 0. Messages count from 1.")
    value: Any = Field(description="What the step sees as `item`.")
    state: State = Field(description="As of a run. It stays `queued` if the run stops before it.")
    reason: Reason | None = None
    error: str | None = Field(None, description="The reason in words, also if it was skipped.")
    finished_at: datetime | None = None
    attempts: list[Attempt] = []
    result: str | None = Field(None, description="Its latest answer, whole.")
    output: Any = Field(None, description="The JSON that fits `output_schema`, or that a tool gave.")
    usage: Usage | None = None

    @classmethod
    def of(cls, item: Item, **more: Any) -> Self:
        return cls(**vars(item), value=item.value, result=item.response.result, output=item.output, **more)


class ItemDetail(ItemView):
    transcript: list[Piece] = Field(description="Its calls to tools, what the agent said between them, and warnings.")


async def _run(run_id: str, step: StepIndex, caller: CurrentCaller, control: Part[RunControl]) -> Run:
    run = await control.readable(run_id, caller)
    if step >= len(run.steps) or not run.steps[step].for_each:
        raise NotFound("The run has no such step with for_each.")
    return run


FannedOut = Annotated[Run, Depends(_run)]


@router.get("/runs/{run_id}/steps/{step}/items")
async def list_items(
    run: FannedOut,
    step: StepIndex,
    runs: Part[RunStore],
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
    cursor: Annotated[int, Query(ge=-1, le=MOST_ITEMS, description="The last index on the page before.")] = -1,
    state: Annotated[list[State] | None, Query()] = None,
) -> list[ItemView]:
    """The step's items in order, each as it stands. There are none until the run reaches the step."""
    return [ItemView.of(each) for each in await runs.items.page(run, step, cursor, limit, state or ())]


@router.get("/runs/{run_id}/steps/{step}/items/{index}")
async def get_item(
    run: FannedOut, step: StepIndex, index: Annotated[int, Path(ge=0, le=MOST_ITEMS)], runs: Part[RunStore]
) -> ItemDetail:
    """One item, with its transcript."""
    item = await runs.items.get(run, step, index)
    return ItemDetail.of(item, transcript=list(filter(None, map(piece_of, item.response.events))))
