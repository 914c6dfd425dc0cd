"""What a model's failure means. A call to a model has no effect but its cost, so a host's own fault is retried."""

from pydantic_ai.exceptions import (
    ModelAPIError,
    ModelQuotaExceededError,
    ModelRateLimitError,
    ModelServerError,
    ModelTimeoutError,
    ModelUnavailableError,
)

from app.agents.interface import Ending


def ending_of(error: ModelAPIError) -> Ending:
    """The library sorts the errors of every host, inside a stream or before one, into the same classes."""
    match error:
        case ModelQuotaExceededError():
            return Ending.FAILED
        case ModelRateLimitError() | ModelUnavailableError():
            return Ending.UNAVAILABLE
        case ModelServerError() | ModelTimeoutError():
            return Ending.NOT_STARTED
    return Ending.FAILED
