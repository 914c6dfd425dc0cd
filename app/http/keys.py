"""A task's key, wherever a route takes its id. Routes see only the id."""

from urllib.parse import urlencode

from fastapi import Request

from app.definitions.tasks.documents import UnreadableTask
from app.definitions.tasks.store import TaskStore
from app.kit.errors import Conflict
from app.kit.identity.access import Permission, allows
from app.kit.identity.caller import Caller

PARAMETER = "task_id"


async def with_task_id(request: Request, caller: Caller) -> Request:
    tasks: TaskStore = request.app.state.parts[TaskStore]
    if name := request.path_params.get(PARAMETER):
        request.path_params[PARAMETER] = await _task_id(name, caller, tasks)
    elif request.method == "GET" and (name := request.query_params.get(PARAMETER)):
        others = [pair for pair in request.query_params.multi_items() if pair[0] != PARAMETER]
        query = urlencode([*others, (PARAMETER, await _task_id(name, caller, tasks))])
        return Request({**request.scope, "query_string": query.encode()}, request.receive)
    return request


async def _task_id(name: str, caller: Caller, tasks: TaskStore) -> str:
    """An id wins, unless the caller may not see its task. What is neither is left for the route to refuse."""
    try:
        # From memory if it can be, since most requests give an id. The route checks again, with a fresh read.
        if (task := await tasks.recent(name)) and allows(caller, Permission.VIEW, task.ownership):
            return name
    except UnreadableTask:
        return name
    ids = sorted(task.id for task in await tasks.with_key(name, caller))
    if len(ids) > 1:
        raise Conflict(f"Several of your tasks have this key. Give the id of one: {', '.join(ids)}.")
    return ids[0] if ids else name
