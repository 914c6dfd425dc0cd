"""How long tool calls, items, usage, approvals and revisions take a team, at a usual size and at ten times it."""

import tempfile
from functools import partial
from pathlib import Path

from app.runs.comparisons.models import MOST_RUNS
from benchmarks import seeding
from benchmarks.harness import in_parallel, until
from benchmarks.report import note
from benchmarks.timing import (
    call_command,
    compare_sizes,
    median_time,
    open_console,
    request,
    service_with_issuer,
    show_page,
)
from tests.support.comparisons import compared
from tests.support.scripted import calls_tools, completes
from tests.support.teams import Team
from tests.support.tool_agents import running_tool_agents
from tests.support.users import GITHUB, MANUAL

SAMPLES = 3  # of each read. What a run or a comparison takes is timed once.


async def run(tasks=500):
    note("Each task has 10 runs, 10 audit entries and 30 days of usage, written straight to MongoDB.")
    note("For every 10 tasks the team has a playbook, 2 waiting approvals, 4 revisions of one task,")
    note("10 tool calls in one run, 10 items in another, and a run in one comparison.")
    await compare_sizes(timings, tasks)


async def timings(size):
    with tempfile.TemporaryDirectory(prefix="benchmark-") as folder:
        async with running_tool_agents(Path(folder)) as agents:
            agents.file.write_text(agents.file.read_text().replace("max_tool_calls: 6", f"max_tool_calls: {size}"))
            async with service_with_issuer(**agents.settings) as (bench, issuer):
                team = BusyTeam(bench, issuer, agents, size)
                await team.seed()
                for part in (team.work, team.read, team.browse):
                    async for timing in part():
                        yield timing


class BusyTeam(Team):
    """Each part yields names and seconds, and builds on those before it."""

    def __init__(self, bench, issuer, agents, size):
        super().__init__(bench.deployment, issuer)
        self.bench, self.agents, self.size = bench, agents, size
        issuer.person = {"email": self.owner.email, "sub": self.owner.subject, "groups": [self.name]}
        self.token = issuer.token(**issuer.person)

    async def seed(self):
        step = {"prompt": "Fix it.", "approval": {"approvers": [f"group:{self.on_call}"]}}
        playbooks = await in_parallel(lambda key: self.publish(step, name=f"Fix {key}"), range(self.size // 10))
        await self.bench.put_off_resyncs()
        self.tasks = await seeding.seed_team(self.bench.database, self.owner, self.name, self.size, playbooks)

    async def work(self):
        script, size = self.agents.script(), self.size
        reply = calls_tools(*[("notes.get_bytes", {"size": 500})] * 4, script.call("add_note"))
        script.plays(*[reply] * (size // 5), completes("Done."))
        self.calling = await (await self.create(MANUAL, **script.fields)).start()
        yield "a run's tool calls", await median_time(partial(self.owner.run_in, self.calling, "success"))

        each = await self.publish({"for_each": "payload.items", "max_parallel": 20, "prompt": "Look at {{ item }}."})
        self.listing = await (await self.create(GITHUB, playbook=each)).accept({"items": list(range(size))})
        yield "a run's items", await median_time(partial(self.owner.run_in, self.listing, "success"))

        script = self.agents.script()
        self.task = await self.create(
            MANUAL, **script.plays(calls_tools(script.call("get_note")), completes("Ok")).fields
        )
        await in_parallel(lambda _: self.task.start(), range(size // 10))
        await self.bench.drained()
        yield "a comparison", await median_time(partial(compared, self.task, last=min(size // 10, MOST_RUNS)))
        self.comparison = (await self.owner.get(f"{self.task.path}/comparisons"))[0]["id"]
        await seeding.add_revisions(self.bench.database, self.task.id, size * 2 // 5)

        gated = [task for task in self.tasks if task.playbook][: size // 5]
        await in_parallel(lambda task: self.owner.post(f"/tasks/{task.id}/run"), gated)

        async def all_wait():
            return len(await self.owner.get("/approvals", limit=500)) == len(gated)

        await until(all_wait, "the approvals")
        await self.bench.quiet()

    async def read(self):
        task, on_call = self.task.id, self.issuer.token(email="on-call@example.com", groups=[self.on_call])
        paths = {
            "tasks": "/tasks",
            "a task by its key": "/tasks/task-1",
            "playbooks": "/playbooks",
            "runs, one page": "/runs?limit=25",
            "usage": "/usage",
            "calls, one page": f"/runs/{self.calling}/calls?limit=100",
            "report of the calls": f"/runs/{self.calling}/report",
            "the run with items": f"/runs/{self.listing}",
            "items, one page": f"/runs/{self.listing}/steps/0/items?limit=100",
            "report of the items": f"/runs/{self.listing}/report",
            "comparison": f"/tasks/{task}/comparisons/{self.comparison}",
            "approvals, one page": "/approvals",
            "revisions, one page": f"/tasks/{task}/revisions",
            "audit, one page": "/audit",
        }
        for name, path in paths.items():
            yield f"REST: {name}", await median_time(self._request(path), SAMPLES)
        yield "REST: an approver's approvals", await median_time(self._request("/approvals", token=on_call), SAMPLES)

        lines = {line: line for line in ("--help", "tasks list", "usage", "approvals list", "audit")} | {
            "runs show": f"runs show {self.calling}",
            "runs calls": f"runs calls {self.calling}",
            "runs items": f"runs items {self.listing}",
            "tasks comparisons": f"tasks comparisons {task} {self.comparison}",
            "tasks revisions": f"tasks revisions {task}",
        }
        for name, line in lines.items():
            yield f"autonomous {name}", await median_time(self._command(line), SAMPLES)

    async def browse(self):
        task = self.task.path
        pages = {
            "overview": ("/", "table"),
            "tasks": ("/tasks", "table"),
            "tasks, by attention": ("/tasks?sort=attention", "table"),
            "a task": (task, "table"),
            "its revisions": (f"{task}/revisions", "table"),
            "runs": ("/runs", "table"),
            "the run with calls": (f"/runs/{self.calling}", "details.tool"),
            "the run with items": (f"/runs/{self.listing}", ".items details"),
            "inbox": ("/inbox", "button"),
            "usage": ("/usage", "table"),
        }
        async with open_console(self.bench) as page:
            for name, target in pages.items():
                yield f"console: {name}", await median_time(partial(show_page, page, *target), SAMPLES)

    def _request(self, path, token=None):
        return partial(request, self.bench, token or self.token, f"/api/v1{path}")

    def _command(self, line):
        return partial(call_command, self.bench, self.token, line)
