"""Rendering reports without holding up the API's other work."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

import structlog

from app.kit.errors import OverCapacity, Unavailable
from app.kit.metrics import Metrics
from app.ops.reports.markdown import render_markdown
from app.ops.reports.outline import Block, outline
from app.runs.journal import JournalEntry
from app.runs.models import Run

if TYPE_CHECKING:
    from app.ops.reports.pdf import PdfRenderer

log = structlog.get_logger()

ReportFormat = Literal["markdown", "pdf"]
MOST_WAITING = 8


class Reporter:
    def __init__(self, font_file: Path | None, metrics: Metrics) -> None:
        self._font_file = font_file
        self._reports = metrics.counter(
            "reports", "Reports of runs.", format=get_args(ReportFormat), outcome=["rendered", "failed"]
        )
        self._thread = ThreadPoolExecutor(1, "reports")
        self._permits = asyncio.Semaphore(MOST_WAITING)

    async def render(
        self,
        run: Run,
        calls: list[JournalEntry],
        form: ReportFormat,
        details: Sequence[JournalEntry] = (),
        items: Mapping[int, Sequence[Block]] | None = None,
    ) -> bytes:
        if self._permits.locked():
            raise OverCapacity("Too many reports are being rendered. Try again shortly.")
        async with self._permits:
            try:
                blocks = outline(run, calls, details, items)
                report = await asyncio.wrap_future(self._thread.submit(self._render, blocks, form))
            except Exception as error:
                self._reports.labels(form, "failed").inc()
                log.error("report_failed", run_id=run.run_id, format=form, exc_info=error)
                raise Unavailable(f"The report could not be rendered as {form}; see the API's log.") from None
        self._reports.labels(form, "rendered").inc()
        return report

    def _render(self, blocks: Iterator[Block], form: ReportFormat) -> bytes:
        return self._pdf_renderer.render(blocks) if form == "pdf" else render_markdown(blocks)

    @cached_property
    def _pdf_renderer(self) -> "PdfRenderer":
        from app.ops.reports.pdf import PdfRenderer  # most processes never need ReportLab

        return PdfRenderer(self._font_file)
