"""`autonomous schedule`."""

from datetime import datetime
from typing import Annotated

import typer

from app.cli.client import connect
from app.cli.failure import Exit, Failure
from app.cli.lookup import find_task
from app.cli.options import AsJson, Url, group
from app.cli.output import say, say_json
from app.cli.values import moment

commands = group("Try out cron expressions.")


@commands.command()
def preview(
    expression: Annotated[str, typer.Argument(metavar="EXPRESSION", help="In quotes, such as '0 9 * * mon-fri'.")],
    timezone: Annotated[str, typer.Option(help="Such as Europe/Berlin.")] = "UTC",
    task: Annotated[str | None, typer.Option(help="The task whose times H stands for.")] = None,
    after: Annotated[str | None, typer.Option(help="Such as 2027-03-01. Otherwise now.")] = None,
    count: Annotated[int, typer.Option("--count", "-n", min=1, max=1000, help="How many times to show.")] = 5,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Show what an expression means, and when it fires. Exits with 1 if a task could not use it."""
    asked = {"schedule": expression, "timezone": timezone, "after": moment("--after", after), "count": count}
    client = connect(url)
    result = client.post("/schedules/preview", asked | ({"task_id": find_task(client, task)["id"]} if task else {}))
    if as_json:
        say_json(result)
    else:
        say(result["description"])
        if result.get("schedule", expression) != expression:
            say(f"Stored as: {result['schedule']}")
        for time in result["times"]:
            say(f"  {datetime.fromisoformat(time):%a %Y-%m-%d %H:%M:%S %z}")
    if result["problem"]:
        raise Failure(Exit.NO, f"A task with this schedule would be refused: {result['problem']}")
