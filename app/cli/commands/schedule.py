"""`autonomous schedule`."""

from datetime import datetime
from typing import Annotated

import typer

from app.cli.invocation import CommandGroup, Invocation
from app.cli.output import Exit, Failure, say, say_json
from app.cli.values import moment

commands = CommandGroup("Try out cron expressions.")


@commands.api_command()
def preview(
    cli: Invocation,
    expression: Annotated[str, typer.Argument(metavar="EXPRESSION", help="In quotes, such as '0 9 * * mon-fri'.")],
    timezone: Annotated[str, typer.Option(help="Such as Europe/Berlin.")] = "UTC",
    task: Annotated[str | None, typer.Option(help="The task whose times H stands for.")] = None,
    after: Annotated[str | None, typer.Option(help="Such as 2027-03-01. Otherwise now.")] = None,
    count: Annotated[int, typer.Option("--count", "-n", min=1, max=1000, help="How many times to show.")] = 5,
) -> None:
    """Show what an expression means, and when it fires. Exits with 1 if a task could not use it."""
    asked = {"schedule": expression, "timezone": timezone, "after": moment("--after", after), "count": count}
    result = cli.api.post("/schedules/preview", asked | ({"task_id": cli.api.find("task", task)["id"]} if task else {}))
    if cli.as_json:
        say_json(result)
    else:
        say(result["description"])
        if result.get("schedule", expression) != expression:
            say(f"Stored as: {result['schedule']}")
        for time in result["times"]:
            say(f"  {datetime.fromisoformat(time):%a %Y-%m-%d %H:%M:%S %z}")
    if result["problem"]:
        raise Failure(Exit.NO, f"A task with this schedule would be refused: {result['problem']}")
