"""Whether pages, commands and start-up slow down with ten times the tasks and runs, and what idling then costs."""

import asyncio
import math
import statistics
import sys
import time
from datetime import timedelta
from functools import partial
from pathlib import Path

import psutil

from app.execution.resync import RESYNC_PAUSE_PER_TASK
from app.kit.clock import now
from app.kit.storage.housekeeping import Job
from app.ops.diagnostics.gauges import CACHE_SECONDS
from benchmarks import seeding
from benchmarks.harness import running_service, until
from benchmarks.report import figure, note
from tests.support.deployment import bare_environment
from tests.support.issuer import StandInIssuer

RESYNC = {"_id": Job.RESYNC}
GROWTH = 10
TARGET_SLOWDOWN = 1.5
TARGET_IDLE = 0.05
REQUESTS, COMMANDS, STARTS = 15, 5, 3  # samples of each
LARGE_RUNS = 50

OWNER, TASK = seeding.email(0), seeding.task_id(0, seeding.CRON_TASKS_AN_OWNER)
OWNERS_PAGES = {
    "task list": "/api/v1/tasks",
    "a task's run history": f"/api/v1/tasks/{TASK}/runs",
    "a task's deliveries": f"/api/v1/tasks/{TASK}/deliveries",
    "an owner's latest runs": "/api/v1/runs?limit=25",
    "diagnostics": f"/api/v1/workspaces/{OWNER}/automation/diagnostics",
    "console: tasks": "/console/api/tasks",
    "console: activity chart": "/console/api/activity",
}
ADMINS_PAGES = {
    "admin: task list, one page": "/api/v1/tasks?limit=50",
    "admin: latest runs": "/api/v1/runs?limit=25",
    "admin: failed runs": "/api/v1/runs?limit=25&state=failed",
    "admin: console, everyone's tasks": "/console/api/tasks?everyone=true",
    "admin: console, activity chart": "/console/api/activity",
}
COMMAND_LINES = ("tasks list", f"tasks show {TASK}", "runs list")


async def run(tasks=10_000, seconds=30):
    few = math.ceil(tasks / GROWTH / seeding.TASKS_AN_OWNER)
    many = max(few + 1, tasks // seeding.TASKS_AN_OWNER)
    sizes = [owners * seeding.TASKS_AN_OWNER for owners in (few, many)]
    note(" against ".join(f"{size:,} tasks and {size * seeding.RUNS_A_TASK:,} runs" for size in sizes) + "; medians.")
    note(seeding.DESCRIPTION)
    async with StandInIssuer().serving() as issuer:
        oidc = {"OIDC_ISSUER": issuer.url, "OIDC_AUDIENCE": issuer.audience, "OIDC_ADMIN_GROUPS": "admins"}
        oidc["OIDC_ELIGIBLE_EVERYONE"] = "true"
        owner, admin = issuer.token(email=OWNER), issuer.token(email="admin@example.com", groups=["admins"])
        async with running_service(AUTH_MODE="oidc", **oidc) as bench:
            await grow(bench, range(few))
            small = await time_reads(bench, owner, admin) | await time_starts(bench)
            await grow(bench, range(few, many))
            large = await time_reads(bench, owner, admin)
            await report_idling(bench, sizes[1], seconds)
            await report_large_runs(bench, owner)
            large |= await time_starts(bench)
    for name in small:
        compare(name, small[name], large[name])


def compare(name, before, after):
    value = f"{1000 * before:.1f} to {1000 * after:.1f} ms, {after / before:.2f}x"
    figure(name, value, f"at most {TARGET_SLOWDOWN}x", after / before <= TARGET_SLOWDOWN)


async def grow(bench, owners):
    worker = bench.service["worker"]
    await worker.stop()
    await seeding.seed(bench.deployment, owners)
    await worker.start()
    await until(lambda: bench.database.autonomous_housekeeping.find_one(RESYNC), "the worker's first resync")
    await put_off_resyncs(bench)
    await bench.quiet()


async def put_off_resyncs(bench, by=timedelta(days=1)):
    """Their cost is measured apart, so that no other figure depends on whether one fell into it."""
    await bench.database.autonomous_housekeeping.update_one(RESYNC, {"$set": {"at": now() + by}})


async def median_time(action, samples, before=lambda: asyncio.sleep(0)):
    times = []
    for _ in range(samples):
        await before()
        began = time.perf_counter()
        await action()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


async def get(bench, token, path):
    async with bench.session.get(bench.url + path, headers={"Authorization": f"Bearer {token}"}) as reply:
        reply.raise_for_status()
        return await reply.read()


async def call_command(bench, token, line):
    env = bare_environment(HOME=str(bench.deployment.folder), AUTONOMOUS_URL=bench.url, AUTONOMOUS_TOKEN=token)
    program = Path(sys.executable).with_name("autonomous")
    child = await asyncio.create_subprocess_exec(program, *line.split(), env=env, stdout=asyncio.subprocess.DEVNULL)
    assert await child.wait() == 0, f"`autonomous {line}` failed"


async def time_reads(bench, owner, admin):
    times = {}
    for token, pages in ((owner, OWNERS_PAGES), (admin, ADMINS_PAGES)):
        for name, path in pages.items():
            times[name] = await median_time(partial(get, bench, token, path), REQUESTS)
    outlast_cache = partial(asyncio.sleep, CACHE_SECONDS)
    times["/metrics, uncached"] = await median_time(partial(get, bench, admin, "/metrics"), REQUESTS, outlast_cache)
    for line in COMMAND_LINES:
        times[f"autonomous {line}"] = await median_time(partial(call_command, bench, owner, line), COMMANDS)
    return times


async def time_starts(bench):
    await bench.service["worker"].stop()  # or its resync would compete with the API's start
    return {
        f"start-up of the {name}": await median_time(process.start, STARTS, before=process.stop)
        for name, process in bench.service.items()
    }


async def report_large_runs(bench, owner):
    times = []
    for number, size in enumerate((300, 2**20), seeding.TASKS_AN_OWNER - 2):
        task = seeding.new_task(0, number)
        await bench.database.autonomous_runs.insert_many(seeding.finished_runs(task, LARGE_RUNS, size))
        times.append(await median_time(partial(get, bench, owner, f"/api/v1/tasks/{task.id}/runs"), REQUESTS))
    figure(f"history of {LARGE_RUNS} more runs, of 600 B each", f"{1000 * times[0]:.1f} ms")
    figure("the same, of 2 MiB each", f"{1000 * times[1]:.1f} ms, {times[1] / times[0]:.2f}x", "stays cheap")


async def report_idling(bench, tasks, seconds):
    """The share of a core between resyncs, plus one resync's CPU time spread over the pause that follows it."""
    processes = bench.service | {"Temporal": bench.servers.temporal, "MongoDB": bench.servers.mongodb}

    def cpu_seconds():
        return {name: sum(psutil.Process(each.pid).cpu_times()[:2]) for name, each in processes.items()}

    async def spent_on(work):
        before, began = cpu_seconds(), time.monotonic()
        await work
        return {name: total - before[name] for name, total in cpu_seconds().items()}, time.monotonic() - began

    async def resync():
        done = RESYNC | {"at": {"$gte": now()}}
        await put_off_resyncs(bench, -timedelta(days=1))
        await until(lambda: bench.database.autonomous_housekeeping.find_one(done), "a resync")

    resting, rested = await spent_on(asyncio.sleep(seconds))
    resyncing, resynced = await spent_on(resync())
    await put_off_resyncs(bench)
    pause = (RESYNC_PAUSE_PER_TASK * tasks).total_seconds()
    shares = {name: (resting[name] / rested * pause + resyncing[name]) / (pause + resynced) for name in processes}
    for name, share in shares.items():
        figure(f"idle CPU, {name}", f"{share:.1%} of a core")
    ours = sum(shares[name] for name in bench.service)
    figure("idle CPU, API and worker", f"{ours:.1%} of a core", f"under {TARGET_IDLE:.0%}", ours < TARGET_IDLE)
