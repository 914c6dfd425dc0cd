"""Keeps exceptions' messages, which can quote a prompt or a payload, out of Temporal's histories."""

from typing import Any

import structlog
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

log = structlog.get_logger()


class AttemptFailed(ApplicationError):
    """Its message holds only ids, a state and a reason, so Temporal may see it."""

    def __init__(self, message: str, reason: str | None, runs: list[str]) -> None:
        """`runs` names each with its outcome, if the activity took several."""
        details = [{"runs": runs}] if runs else []
        # The workflow decides on a retry. Benign, as `run_changed` has logged it.
        super().__init__(message, *details, type=reason, non_retryable=True, category=ApplicationErrorCategory.BENIGN)


class RedactFailures(Interceptor):
    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:  # noqa: A002
        return _RedactedActivity(next)


class _RedactedActivity(ActivityInboundInterceptor):
    async def execute_activity(self, input: ExecuteActivityInput) -> Any:  # noqa: A002
        try:
            return await super().execute_activity(input)
        except AttemptFailed:
            raise
        except Exception as error:
            info = activity.info()
            log.warning("activity_failed", activity=info.activity_type, workflow_id=info.workflow_id, exc_info=error)
            kind = type(error).__name__
        # Outside the handler, so that the original is not attached as a cause. Benign, as it has just been logged.
        raise ApplicationError("See the worker's log.", type=kind, category=ApplicationErrorCategory.BENIGN)
