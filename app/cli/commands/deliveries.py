"""`autonomous deliveries`."""

from typing import Annotated

import typer

from app.cli.client import connect, path
from app.cli.failure import Exit, Failure
from app.cli.lookup import find_task
from app.cli.options import AsJson, Limit, TaskName, Url, group
from app.cli.output import facts, local_time, paragraph, say_json, table

commands = group("See what became of deliveries, and replay them.")


@commands.command("list")
def list_deliveries(
    name: TaskName,
    outcome: Annotated[list[str] | None, typer.Option(help="Such as filtered or rejected. Repeatable.")] = None,
    limit: Limit = 20,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List a task's deliveries, newest first."""
    client = connect(url)
    deliveries = client.pages(path("tasks", find_task(client, name)["id"], "deliveries"), limit, outcome=outcome)
    if as_json:
        return say_json(deliveries)
    rows = [
        {"ID": each["id"], "RECEIVED": local_time(each["received_at"]), "EVENT": each["event"]}
        | {"OUTCOME": each["outcome"], "COUNT": each["count"], "RUN": each["run_state"], "REASON": each["reason"]}
        for each in deliveries
    ]
    return table(rows, "No deliveries.")


@commands.command()
def show(
    name: TaskName,
    delivery_id: Annotated[str, typer.Argument(metavar="DELIVERY", help="Its id.")],
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Show a delivery, with its body."""
    client = connect(url)
    delivery = client.get(path("tasks", find_task(client, name)["id"], "deliveries", delivery_id))
    if as_json:
        return say_json(delivery)
    facts(
        {"Id": delivery["id"], "Received": local_time(delivery["received_at"]), "Outcome": delivery["outcome"]}
        | {"Reason": delivery["reason"], "Run": delivery["run_id"], "Event": delivery["event"]}
    )
    paragraph("Headers", "\n".join(f"{header}: {value}" for header, value in delivery["headers"].items()))
    return paragraph("Body", delivery["body"])


@commands.command()
def replay(
    name: TaskName,
    delivery_ids: Annotated[list[str], typer.Argument(metavar="DELIVERY...", help="Their ids.")],
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Queue a new run from each delivery. Exits with 1 unless each has one."""
    client = connect(url)
    route = path("tasks", find_task(client, name)["id"], "deliveries", "replay")
    results = client.post(route, {"delivery_ids": delivery_ids})
    if as_json:
        say_json(results)
    else:
        rows = [
            {"ID": each["id"], "OUTCOME": each["outcome"], "RUN ID": each["run_id"], "REASON": each["reason"]}
            for each in results
        ]
        table(rows, "")
    if not all(each["run_id"] for each in results):
        raise Failure(Exit.NO)
