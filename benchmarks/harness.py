"""A deployment to measure, with a light HTTP client and an agent that keeps time."""

import asyncio
import itertools
import tempfile
import time
from collections import Counter
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path

import aiohttp
import psutil

from app.dev.servers import local_servers
from app.kit.clock import now
from app.kit.storage.housekeeping import Job
from benchmarks.report import note
from tests.support.agent import says
from tests.support.deployment import QUICK, deploy, new_namespace
from tests.support.users import GITHUB, github_headers
from tests.support.waiting import eventually

CONNECTIONS = 32
TIMEOUT_SECONDS = 900
QUIET_SHARE = 0.1  # of a core
RESYNC = {"_id": Job.RESYNC}


class TimedAgent:
    """A reply for the stand-in agent that takes `seconds`, and notes when each call began."""

    def __init__(self, seconds=0):
        self.seconds = seconds
        self.starts = []
        self._called = asyncio.Event()

    async def __call__(self, wire):
        self.starts.append(time.time())
        self._called.set()
        await asyncio.sleep(self.seconds)
        await says("All good.")(wire)

    async def called(self, times, seconds=TIMEOUT_SECONDS):
        async with asyncio.timeout(seconds):
            while len(self.starts) < times:
                self._called.clear()
                await self._called.wait()


class Bench:
    def __init__(self, servers, deployment, session):
        self.servers, self.deployment, self.session = servers, deployment, session
        self.database = deployment.database
        self.service = {"API": deployment.apis[0], "worker": deployment.workers[0]}
        self.url = deployment.urls[0]

    async def create_tasks(self, count, agent, *, owners, trigger=GITHUB):
        """Through the REST API, dealt out among new owners."""
        users = itertools.cycle([self.deployment.user() for _ in range(owners)])
        tasks = await in_parallel(lambda user: user.create(trigger, agent), itertools.islice(users, count), at_once=8)
        await self.quiet()
        return tasks

    async def quiet(self):
        """Waits until Temporal knows of every task and the worker has gone quiet."""
        worker = psutil.Process(self.service["worker"].pid)

        async def is_quiet():
            worker.cpu_percent()
            await asyncio.sleep(0.5)
            busy = worker.cpu_percent() > 100 * QUIET_SHARE
            return not (busy or await self.database.autonomous_tasks.find_one({"synced": False}, ["_id"]))

        await until(is_quiet, "the service to go quiet")

    async def put_off_resyncs(self, by=timedelta(days=1)):
        """After the worker's first, so that no figure depends on whether one fell into it."""
        await until(lambda: self.database.autonomous_housekeeping.find_one(RESYNC), "the worker's first resync")
        await self.database.autonomous_housekeeping.update_one(RESYNC, {"$set": {"at": now() + by}})

    async def drained(self):
        async def empty():
            return not await self.database.autonomous_runs.find_one({"in_line": True}, ["_id"])

        await until(empty, "every run to finish")

    def cpu_seconds(self):
        processes = {"MongoDB": self.servers.mongodb, "Temporal": self.servers.temporal} | self.service
        return {name: sum(psutil.Process(each.pid).cpu_times()[:2]) for name, each in processes.items()}

    def report_cpu(self, what, before, count):
        spent = {name: 1000 * (seconds - before[name]) / count for name, seconds in self.cpu_seconds().items()}
        note(f"CPU ms for {what}: {', '.join(f'{name} {each:.1f}' for name, each in spent.items())}")

    async def deliver(self, task, body):
        """Returns the status: 202, or 429 when a queue is full."""
        url, headers = f"{self.url}/api/v1/hooks/{task.id}", github_headers(body, task.secret, event="push")
        async with self.session.post(url, data=body, headers=headers) as reply:
            text = await reply.text()
            assert reply.status in (202, 429), f"A delivery got {reply.status}: {text}"
            return reply.status

    async def burst(self, tasks, body, count):
        """Sends `count` deliveries to the tasks in turn, as fast as they are answered. Returns how many were taken."""
        targets = itertools.islice(itertools.cycle(tasks), count)
        return Counter(await in_parallel(lambda task: self.deliver(task, body), targets))[202]

    async def time_to_agent(self, task, body, agent):
        """Seconds from sending a delivery until its agent is called. Nothing else may be calling that agent."""
        calls, sent = len(agent.starts), time.time()
        assert await self.deliver(task, body) == 202
        await agent.called(calls + 1)
        return agent.starts[calls] - sent


@asynccontextmanager
async def running_service(**settings):
    defaults = dict.fromkeys(QUICK, "")  # a blank setting takes its default
    with tempfile.TemporaryDirectory(prefix="benchmark-") as name:
        # Never the servers that the environment names: a benchmark leaves a great deal behind.
        async with local_servers(Path(name), environ={}) as servers:
            temporal = await new_namespace(servers.temporal_address)
            async with (
                deploy(servers, Path(name), temporal=temporal, **defaults | settings) as deployment,
                aiohttp.ClientSession() as session,
            ):
                yield Bench(servers, deployment, session)


async def in_parallel(work, items, at_once=CONNECTIONS):
    """The results, in the order in which they came."""
    remaining, results = iter(items), []

    async def take_some():
        for item in remaining:
            results.append(await work(item))

    async with asyncio.TaskGroup() as group:
        for _ in range(at_once):
            group.create_task(take_some())
    return results


async def until(probe, what):
    return await eventually(probe, what, TIMEOUT_SECONDS)
