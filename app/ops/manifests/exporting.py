"""A caller's and their teams' tasks and playbooks as a manifest."""

from collections.abc import Iterator
from dataclasses import replace
from operator import itemgetter
from typing import Any

from app.cron.caipe import needs_caipe_rules, parse_as_caipe
from app.cron.words import describe_days
from app.definitions.playbooks.models import Playbook
from app.definitions.playbooks.store import PlaybookStore
from app.definitions.tasks.filters import TaskFilter
from app.definitions.tasks.models import Task
from app.definitions.tasks.store import TaskStore
from app.kit.identity.access import Permission, allows, scope_of
from app.kit.identity.caller import Caller
from app.ops.manifests.models import InvalidManifest, read_manifest, written_playbook, written_task


async def export(tasks: TaskStore, playbooks: PlaybookStore, caller: Caller, team: str | None) -> dict[str, list[Any]]:
    """Playbooks as they were last published. Any warnings are under a key that `apply` ignores."""
    scope = scope_of(caller, mine=True, team=team)

    def is_ours(each: Task | Playbook) -> bool:
        return allows(replace(caller, is_admin=bool(team)), Permission.VIEW, each.ownership)

    found = list(filter(is_ours, await playbooks.search(scope, after="", limit=0)))
    keys = {each.id: each.key for each in found}
    latest = await playbooks.latest_versions(list(keys))
    published = [
        written_playbook(each.key, latest[each.id].definition, each.team, keys) for each in found if each.id in latest
    ]
    own = [(each.key, each) async for each in tasks.search(TaskFilter(scope=scope)) if is_ours(each)]
    exported = {  # by key, since ids differ from owner to owner
        "playbooks": sorted(published, key=itemgetter("key")),
        "tasks": sorted((written_task(key, task, keys) for key, task in own), key=itemgetter("key")),
    }
    warnings = sorted(_warnings(exported, own))
    return {"x-warnings": warnings, **exported} if warnings else exported


def _warnings(exported: dict[str, list[dict[str, Any]]], tasks: list[tuple[str, Task]]) -> Iterator[str]:
    """Where the export would not apply back as it stands. Only what CAIPE stored, or sheer size, causes that."""
    for key, task in tasks:
        if task.trigger.type == "cron" and task.caipe_schedule and needs_caipe_rules(task.trigger.schedule):
            days = describe_days(parse_as_caipe(task.trigger.schedule).days)
            yield (
                f"tasks.{key}.trigger.schedule: by CAIPE's rules it fires {days}. "
                "A new task made from this entry would fire on other days, or be refused."
            )
    try:
        read_manifest(exported)
    except InvalidManifest as found:
        for mistake in found.mistakes:
            section, *rest = mistake.path
            where = [section, exported[str(section)][int(rest[0])]["key"], *rest[1:]] if rest else [section]
            reason = mistake.message.removesuffix(".")
            yield f"{'.'.join(map(str, where))}: {reason}. Until that is fixed, `apply` refuses the whole file."
