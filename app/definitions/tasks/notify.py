"""What a task asks to be told, and where."""

from typing import Annotated, Literal

from pydantic import Field

from app.kit.stored import Stored

NotifyEvent = Literal["failure", "review", "approval", "pause", "success"]


class Notify(Stored):
    to: list[Annotated[str, Field(max_length=320)]] = Field(
        min_length=1, max_length=10, description="Names of the operator's destinations, or email addresses."
    )
    events: list[NotifyEvent] = Field(["failure", "review", "approval", "pause"], min_length=1, max_length=5)
