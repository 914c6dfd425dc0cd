"""How long `apply` and `export` take with a team's usual files, and with ten times as many tasks and playbooks."""

import math
import random
from functools import partial

import yaml

from benchmarks import bodies, seeding
from benchmarks.report import note
from benchmarks.timing import call_command, compare_sizes, median_time, request, service_with_issuer

TEAM = "sre"
SAMPLES = 3  # of each export. The rest are timed once.


async def run(tasks=500):
    note("Every other task runs a playbook, and there is one of those for every ten tasks.")
    await compare_sizes(timings, tasks)


async def timings(size):
    files = manifest(size)
    async with service_with_issuer() as (bench, issuer):
        token = issuer.token(email=seeding.email(0), groups=[TEAM])
        get, command = partial(request, bench, token), partial(call_command, bench, token)
        apply = partial(request, bench, token, "/api/v1/apply?prune=true", files)

        yield "REST: apply, to create", await median_time(apply)
        await bench.quiet()
        yield "REST: export", await median_time(partial(get, "/api/v1/export"), SAMPLES)
        yield "autonomous export", await median_time(partial(command, "export"), SAMPLES)
        (bench.deployment.folder / "team.yaml").write_text(yaml.safe_dump(files))
        yield "autonomous apply --check", await median_time(partial(command, "apply --check -f team.yaml"))

        for entries in files.values():
            for entry in entries[: math.ceil(len(entries) / 10)]:
                entry["description"] = "Edited."
        yield "REST: apply, to edit a tenth", await median_time(apply)
        await bench.quiet()
        del files["tasks"][-size // 10 :]
        yield "REST: apply, to prune a tenth", await median_time(apply)


def manifest(size):
    prompt = bodies.prose(500, random.Random(0))

    def playbook(number):
        return {"key": f"fix-{number}", "name": "Fix", "team": TEAM, "steps": [{"name": "fix", "prompt": prompt}]}

    def task(number):
        named = {"key": f"task-{number}", "name": f"Task {number}", "team": TEAM, "dynamic_agent_id": "triager"}
        work = {"prompt": prompt} if number % 2 else {"playbook": f"fix-{number // 10}"}
        return named | work | {"trigger": seeding.trigger(number)}

    return {"playbooks": [*map(playbook, range(size // 10))], "tasks": [*map(task, range(size))]}
