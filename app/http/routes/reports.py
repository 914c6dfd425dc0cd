"""The route that downloads a run's report."""

from typing import Annotated
from urllib.parse import quote

from fastapi import Query, Response

from app.control.runs import RunControl
from app.http.dependencies import CurrentCaller
from app.http.parts import Part
from app.http.routing import json_router
from app.ops.reports.reporter import Reporter, ReportFormat
from app.runs.storage.store import RunStore

router = json_router("runs")

FILE_TYPES = {"markdown": ("text/markdown", "md"), "pdf": ("application/pdf", "pdf")}


@router.get(
    "/runs/{run_id}/report",
    response_class=Response,
    responses={200: {"content": {media_type: {"schema": {"type": "string"}} for media_type, _ in FILE_TYPES.values()}}},
)
async def get_report(
    run_id: str,
    caller: CurrentCaller,
    control: Part[RunControl],
    runs: Part[RunStore],
    reporter: Part[Reporter],
    form: Annotated[ReportFormat, Query(alias="format")] = "markdown",
) -> Response:
    """The run's result, inputs, steps, attempts and decisions as they stand, as a file."""
    run = await control.readable(run_id, caller)
    media_type, extension = FILE_TYPES[form]
    headers = {
        "Content-Disposition": f'attachment; filename="run-{quote(run.run_id, safe="")}.{extension}"',
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }
    report = await reporter.render(run, await runs.journal.read(run), form)
    return Response(report, headers=headers, media_type=media_type)
