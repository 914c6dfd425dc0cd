"""`autonomous approvals`."""

from typing import Annotated

import typer

from app.cli.client import Json, path
from app.cli.invocation import CommandGroup, Invocation, Limit, OnlyTask
from app.cli.output import facts, listed, local_time, paragraph, say_json
from app.cli.values import named_values

commands = CommandGroup("Decide what runs are waiting for.")

ApprovalId = Annotated[str, typer.Argument(metavar="APPROVAL", help="Its id.")]
Values = Annotated[list[str] | None, typer.Option("--value", metavar="NAME=TEXT", help="Or NAME:=JSON. Repeatable.")]
Comment = Annotated[str | None, typer.Option("--comment", "-m", help="Kept with the decision.")]


@commands.api_command("list")
def list_approvals(cli: Invocation, task: OnlyTask = None, limit: Limit = 100) -> None:
    """List the approvals that wait for a decision."""
    approvals = cli.api.pages("/approvals", limit, task_id=task and cli.api.find("task", task)["id"])
    cli.table(approvals, _row, "Nothing waits for a decision.")


@commands.api_command()
def show(cli: Invocation, approval_id: ApprovalId) -> None:
    """Show all that an approval would allow."""
    approval = cli.api.get(path("approvals", approval_id))
    if cli.as_json:
        return say_json(approval)
    facts(
        {
            "Id": approval["id"],
            "Status": approval["status"],
            "Task": f"{approval['task_name']} ({approval['task_id']})",
            "Owner": approval["owner_id"],
            "Approvers": listed(approval["approvers"]),
            "You may": None if approval["may_approve"] else "only reject it",
            "Run": approval["run_id"],
            "Started by": approval["requested_by"],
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


@commands.api_command()
def approve(cli: Invocation, approval_id: ApprovalId, values: Values = None, comment: Comment = None) -> None:
    """Let the run go on. --value fills in an agent's form."""
    decision = {"decision": "approve", "comment": comment, "values": named_values("--value", values)}
    _decide(cli, approval_id, decision)


@commands.api_command()
def reject(cli: Invocation, approval_id: ApprovalId, comment: Comment = None) -> None:
    """Refuse what was asked."""
    _decide(cli, approval_id, {"decision": "reject", "comment": comment})


def _decide(cli: Invocation, approval_id: str, decision: Json) -> None:
    approval = cli.api.post(path("approvals", approval_id, "decision"), decision)
    tools = listed(tool["name"] for tool in approval["question"]["tools"]) if approval["question"] else ""
    what = f"the call to {tools} in" if tools else f"step {approval['step_name']} of"
    decided = f"{approval['status'].capitalize()} {what} {approval['run_id']}"
    cli.report(approval, f"{decided}, by {approval['decided_by']}.")


def _row(approval: Json) -> Json:
    where = {"ID": approval["id"], "TASK": approval["task_name"], "STEP": approval["step_name"]}
    return where | {"EXPIRES": local_time(approval["expires_at"]), "MESSAGE": approval["message"]}


def _field_words(field: Json) -> str:
    kind = listed(field["choices"]) or field["type"]
    usual = f"; default {field['default']!r}" if field["default"] else ""
    return f"{field['name']} ({kind}{'; required' if field['required'] else ''}{usual}) {field['label']}"
