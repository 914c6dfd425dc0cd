"""What someone who steers a run believes of it. They are refused if that no longer holds."""

from pydantic import BaseModel, Field

from app.kit.errors import Conflict
from app.runs.models import Run, State


class Expectation(BaseModel):
    expected_state: State | None = Field(None, description="Refuse with 409 if the run is in another state.")
    expected_attempts: int | None = Field(None, ge=0, description="Refuse with 409 unless `attempts` has this length.")

    def require(self, run: Run) -> None:
        if self.expected_state not in (None, run.state) or self.expected_attempts not in (None, len(run.attempts)):
            raise Conflict(f"The run has changed, so nothing was done. {_status(run)}")


def _status(run: Run) -> str:
    if run.state is State.CANCELLED:
        return f"It was cancelled by {run.cancelled_by}." if run.cancelled_by else "It was cancelled."
    resumed = f"It was resumed by {run.resumed_by}. " if run.resumed_by else ""
    count = len(run.attempts)
    return f"{resumed}Its state is now {run.state.replace('_', ' ')}, with {count} attempt{'s' * (count != 1)}."
