"""Where an export would not apply back as it stands. Only what CAIPE's service stored, or sheer size, causes that."""

from collections.abc import Iterable, Iterator
from typing import Any

from app.cron.caipe import needs_caipe_rules, parse_as_caipe
from app.cron.words import describe_days
from app.definitions.tasks.models import Task
from app.ops.manifests.forms import InvalidManifest, read_manifest


def caveats(exported: dict[str, list[dict[str, Any]]], tasks: Iterable[tuple[str, Task]]) -> Iterator[str]:
    """`tasks` are the exported ones, each with its key."""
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
            yield f"{'.'.join(map(str, where))}: {reason}. Until that is mended, `apply` refuses the whole file."
