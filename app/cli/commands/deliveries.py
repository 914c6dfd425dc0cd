"""`autonomous deliveries`."""

from typing import Annotated

import typer

from app.cli.client import Json
from app.cli.invocation import CommandGroup, IdempotencyKey, Invocation, Limit, TaskName
from app.cli.output import Exit, Failure, facts, local_time, paragraph, say_json

commands = CommandGroup("See what became of deliveries, and replay them.")

DeliveryId = Annotated[str, typer.Argument(metavar="DELIVERY", help="Its id.")]


@commands.api_command("list")
def list_deliveries(
    cli: Invocation,
    name: TaskName,
    outcome: Annotated[list[str] | None, typer.Option(help="Such as filtered or rejected. Repeatable.")] = None,
    limit: Limit = 20,
) -> None:
    """List a task's deliveries, newest first."""
    cli.table(cli.api.pages(cli.api.task_path(name, "deliveries"), limit, outcome=outcome), _row, "No deliveries.")


@commands.api_command()
def show(cli: Invocation, name: TaskName, delivery_id: DeliveryId) -> None:
    """Show a delivery, with its body."""
    delivery = cli.api.get(cli.api.task_path(name, "deliveries", delivery_id))
    if cli.as_json:
        return say_json(delivery)
    facts(
        {"Id": delivery["id"], "Received": local_time(delivery["received_at"]), "Outcome": delivery["outcome"]}
        | {"Reason": delivery["reason"], "Run": delivery["run_id"], "Event": delivery["event"]}
    )
    paragraph("Headers", "\n".join(f"{header}: {value}" for header, value in delivery["headers"].items()))
    return paragraph("Body", delivery["body"])


@commands.api_command()
def replay(
    cli: Invocation,
    name: TaskName,
    delivery_ids: Annotated[list[str], typer.Argument(metavar="DELIVERY...", help="Their ids.")],
    idempotency_key: IdempotencyKey = None,
) -> None:
    """Queue a new run from each delivery. Exits with 1 unless each has one."""
    route = cli.api.task_path(name, "deliveries", "replay")
    results = cli.api.post(route, {"delivery_ids": delivery_ids}, key=idempotency_key)
    cli.table(
        results,
        lambda each: {"ID": each["id"], "OUTCOME": each["outcome"], "RUN ID": each["run_id"], "REASON": each["reason"]},
    )
    if not all(each["run_id"] for each in results):
        raise Failure(Exit.NO)


def _row(each: Json) -> Json:
    result = {"OUTCOME": each["outcome"], "COUNT": each["count"], "RUN": each["run_state"], "REASON": each["reason"]}
    return {"ID": each["id"], "RECEIVED": local_time(each["received_at"]), "EVENT": each["event"]} | result
