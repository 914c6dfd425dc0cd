"""Finding a task or a playbook by what a person calls it."""

import re
from difflib import get_close_matches

from app.cli.client import ApiError, Client, Json, path
from app.cli.failure import Exit, Failure
from app.ops.manifests.keys import key_of


def find_task(client: Client, name: str) -> Json:
    return _find(client, "task", name)


def find_playbook(client: Client, name: str) -> Json:
    return _find(client, "playbook", name)


def task_path(client: Client, name: str, *segments: str) -> str:
    return path("tasks", find_task(client, name)["id"], *segments)


def _find(client: Client, kind: str, name: str) -> Json:
    """By its id, or else by its name or its key, if only one of the caller's own has that."""
    if re.fullmatch(r"\w[\w.-]*", name):
        try:
            return dict(client.get(path(f"{kind}s", name)))
        except ApiError as refusal:
            if refusal.status != 404:
                raise
    known = client.pages(f"/{kind}s", mine=True)
    found = [each for each in known if each["id"] == name]
    found = found or [each for each in known if name.casefold() in (each["name"].casefold(), _key(each))]
    if len(found) > 1:
        choices = (f"  {each['id']}  {each['name']}" for each in found)
        raise Failure(Exit.INVALID, f"{len(found)} {kind}s are called {name!r}. Give the id of one:", *choices)
    if not found:
        close = get_close_matches(name, [word for each in known for word in (each["name"], _key(each))], n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise Failure(Exit.NOT_FOUND, f"There is no {kind} {name!r}.{hint}")
    return found[0]


def _key(found: Json) -> str:
    return key_of(found["id"], found["owner_id"] or "")
