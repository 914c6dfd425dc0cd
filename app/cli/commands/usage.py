"""`autonomous usage`."""

from enum import StrEnum
from typing import Annotated

import typer

from app.cli.client import Json
from app.cli.invocation import Invocation, OnlyTask
from app.cli.output import say, say_json, table


class By(StrEnum):
    TASK = "task"
    OWNER = "owner"
    AGENT = "agent"
    DAY = "day"


_HEADINGS = {"task_id": "TASK ID", "task_name": "NAME", "owner_id": "OWNER", "agent": "AGENT", "day": "DAY"}


def usage(
    cli: Invocation,
    by: Annotated[By, typer.Option(help="What each row is.")] = By.TASK,
    since: Annotated[str | None, typer.Option(help="The first day, such as 2027-03-01. Otherwise 30 days.")] = None,
    until: Annotated[str | None, typer.Option(help="The last day. Days are in UTC.")] = None,
    task: OnlyTask = None,
    owner: Annotated[str | None, typer.Option(help="Only this owner's.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only this agent's.")] = None,
    team: Annotated[str | None, typer.Option(help="Only this team's.")] = None,
) -> None:
    """Show the tokens that your tasks have used, and what they cost."""
    filters: Json = {"since": since, "until": until, "owner": owner, "agent": agent, "team": team}
    report = cli.api.get("/usage", task_id=task and cli.api.find("task", task)["id"], **filters)
    if cli.as_json:
        return say_json(report)
    period = f"{report['since']} to {report['until']} (UTC)"
    table([_row(each) for each in report[f"by_{by}"]], f"No calls to models from {period}.")
    if report["total"]["calls"]:
        say(f"\n{period}: {usage_words(report['total'])}")
    return None


def usage_words(given: Json) -> str:
    from app.agents.usage import Usage

    return Usage.model_validate(given).in_words


def _row(each: Json) -> Json:
    from app.agents.usage import Usage

    named = {heading: each[field] for field, heading in _HEADINGS.items() if field in each}
    counts = {"CALLS": "calls", "INPUT": "input_tokens", "CACHED": "cache_read_tokens", "OUTPUT": "output_tokens"}
    counted = {heading: f"{each[field]:,}" for heading, field in counts.items()}
    return named | counted | {"COST": Usage.model_validate(each).cost_in_words}
