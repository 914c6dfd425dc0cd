"""Requests about a run that succeed although an earlier one has done their work."""

from app.approvals.rules import run_id_of
from app.runs.models import State
from app.storage.mongo import Database, Document


async def done_already(database: Database, action: str, named: Document) -> bool:
    """To be asked before the request is handled, since its reply is the same as the first one's."""
    if action == "decide_approval":
        settled = {"id": named["approval_id"], "status": {"$ne": "pending"}}
        done = {"_id": run_id_of(named["approval_id"]), "approvals": {"$elemMatch": settled}}
    elif action == "cancel_run":
        done = {"_id": named["run_id"], "state": State.CANCELLED}
    else:
        return False
    return await database.runs.find_one(done, ["_id"]) is not None


def done_by_another(reply: Document, actor: str | None) -> bool:
    """Someone else decided at the same moment, or the delivery that was to be replayed has its run."""
    return reply.get("decided_by", actor) != actor or reply.get("outcome") == "duplicate"
