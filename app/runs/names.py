"""What the current step's placeholders and expressions see."""

import json
from collections.abc import Collection
from datetime import datetime
from typing import Any

from app.definitions.playbooks.placeholders import Renderer, paths_in, reaches
from app.expressions.syntax import Path
from app.runs.models import Previous, Run
from app.runs.steps import ToolStep


def names_for(run: Run, paths: Collection[Path]) -> dict[str, Any]:
    """With no more of the earlier steps than `paths` read, and without the payload, which is parsed only if need be."""
    previous = run.plan.previous or Previous()
    steps = {
        step.name: {"result": step.result, "output": step.output}
        for step in run.steps[: run.step]
        if reaches(paths, "steps", step.name)
    }
    return {
        "inputs": run.plan.inputs,
        "payload": None,
        "steps": steps,
        **({"item": json.loads(run.item_json)} if run.item_json else {}),
        "run": {"id": run.plan.past_run_id or run.run_id, "time": as_timestamp(run.time), "url": run.plan.url},
        "previous": {
            "result": previous.result,
            "output": previous.output,
            "time": previous.time and as_timestamp(previous.time),
        },
    }


def filled(run: Run, text: str) -> str:
    """Raises TooLong."""
    return _renderer(run, [text]).text(text)


def filled_arguments(run: Run, step: ToolStep) -> Any:
    """The same each time, so that a call which is taken up again is the one that was approved. Raises TooLong."""
    return _renderer(run, step.texts).value(step.arguments or {})


def _renderer(run: Run, texts: list[str]) -> Renderer:
    earlier = [step.name for step in run.steps[: run.step]]
    paths = paths_in(texts, earlier)
    names = names_for(run, paths)
    if (raw := run.origin.delivery) and reaches(paths, "payload"):
        names["payload"] = raw.payload.data
    return Renderer(names, earlier)


def as_timestamp(moment: datetime) -> str:
    """Of one length and in UTC, so that an expression can compare two as text."""
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"
