"""Where a trace can be taken. This class takes none; `otel.py` does, and is imported only when it is configured."""

from contextlib import AbstractContextManager, nullcontext

from starlette.types import ASGIApp

from app.agents.interface import AgentCall, Outcome, Streaming
from app.agents.transcript import Transcript
from app.runs.models import Run


class Tracing:
    def around(self, application: ASGIApp) -> ASGIApp:
        return application

    def admission(self, run: Run) -> AbstractContextManager[str | None]:
        """Gives the run's `traceparent`, by which its calls join the trace however much later they are made."""
        return nullcontext()

    async def call(self, streaming: Streaming, call: AgentCall, transcript: Transcript) -> Outcome:
        return await streaming(call, transcript)
