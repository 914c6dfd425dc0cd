"""`autonomous approvals`."""

from typing import Annotated

import typer

from app.cli.client import Client, Json, connect, path
from app.cli.lookup import find_task
from app.cli.options import AsJson, Limit, TaskFilter, Url, group
from app.cli.output import facts, listed, local_time, paragraph, report, say_json, table
from app.cli.values import named_values

commands = group("Decide what runs are waiting for.")

ApprovalId = Annotated[str, typer.Argument(metavar="APPROVAL", help="Its id.")]
Comment = Annotated[str | None, typer.Option("--comment", "-m", help="Kept with the decision.")]


@commands.command("list")
def list_approvals(task: TaskFilter = None, limit: Limit = 100, url: Url = None, as_json: AsJson = False) -> None:
    """List the approvals that wait for a decision."""
    client = connect(url)
    approvals = client.pages("/approvals", limit, task_id=task and find_task(client, task)["id"])
    if as_json:
        return say_json(approvals)
    rows = [
        {"ID": each["id"], "TASK": each["task_name"], "STEP": each["step_name"]}
        | {"EXPIRES": local_time(each["expires_at"]), "MESSAGE": each["message"]}
        for each in approvals
    ]
    return table(rows, "Nothing waits for a decision.")


@commands.command()
def show(approval_id: ApprovalId, url: Url = None, as_json: AsJson = False) -> None:
    """Show all that an approval would allow."""
    approval = connect(url).get(path("approvals", approval_id))
    if as_json:
        return say_json(approval)
    facts(
        {
            "Id": approval["id"],
            "Status": approval["status"],
            "Task": f"{approval['task_name']} ({approval['task_id']})",
            "Owner": approval["owner_id"],
            "Run": approval["run_id"],
            "Step": approval["step_name"],
            "Agent": approval["dynamic_agent_id"],
            "Asked": local_time(approval["requested_at"]),
            "Expires": local_time(approval["expires_at"]),
            "Decided by": approval["decided_by"],
            "Comment": approval["comment"],
        }
    )
    paragraph("Message", approval["message"])
    question = approval["question"] or {"tools": [], "fields": []}
    paragraph("Tool calls", "\n".join(f"{tool['name']} {tool['arguments']}" for tool in question["tools"]))
    paragraph("Fields, for --value", "\n".join(map(_field_words, question["fields"])))
    return paragraph("The agent will be sent", approval["prompt"])


@commands.command()
def approve(
    approval_id: ApprovalId,
    values: Annotated[
        list[str] | None, typer.Option("--value", metavar="NAME=TEXT", help="Fills a form. Or NAME:=JSON. Repeatable.")
    ] = None,
    comment: Comment = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Let the run go on."""
    decision = {"decision": "approve", "comment": comment, "values": named_values("--value", values)}
    _decide(connect(url), approval_id, decision, as_json)


@commands.command()
def reject(approval_id: ApprovalId, comment: Comment = None, url: Url = None, as_json: AsJson = False) -> None:
    """Refuse what was asked."""
    _decide(connect(url), approval_id, {"decision": "reject", "comment": comment}, as_json)


def _decide(client: Client, approval_id: str, decision: Json, as_json: bool) -> None:
    approval = client.post(path("approvals", approval_id, "decision"), decision)
    decided = f"{approval['status'].capitalize()} step {approval['step_name']} of {approval['run_id']}"
    report(approval, as_json, f"{decided}, by {approval['decided_by']}.")


def _field_words(field: Json) -> str:
    kind = listed(field["choices"]) or field["type"]
    usual = f"; default {field['default']!r}" if field["default"] else ""
    return f"{field['name']} ({kind}{'; required' if field['required'] else ''}{usual}) {field['label']}"
