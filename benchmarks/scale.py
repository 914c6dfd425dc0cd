"""Whether pages, commands and start-up slow down with ten times the tasks and runs, and what idling then costs."""

import asyncio
import math
import time
from datetime import timedelta
from functools import partial

from app.execution.resync import RESYNC_PAUSE_PER_TASK
from app.kit.clock import now
from app.ops.diagnostics.gauges import CACHE_SECONDS
from benchmarks import seeding
from benchmarks.harness import RESYNC, until
from benchmarks.report import figure, note
from benchmarks.timing import GROWTH, call_command, median_time, request, service_with_issuer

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
    "console: a task": f"/console/api/tasks/{TASK}",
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
    async with service_with_issuer() as (bench, issuer):
        owner = issuer.token(email=OWNER, sub=seeding.new_task(0, 0).owner_sub)
        admin = issuer.token(email="admin@example.com", groups=["admins"])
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
    await bench.put_off_resyncs()
    await bench.quiet()


async def time_reads(bench, owner, admin):
    times = {}
    for token, pages in ((owner, OWNERS_PAGES), (admin, ADMINS_PAGES)):
        for name, path in pages.items():
            times[name] = await median_time(partial(request, bench, token, path), REQUESTS)
    outlast_cache = partial(asyncio.sleep, CACHE_SECONDS)
    times["/metrics, uncached"] = await median_time(partial(request, bench, admin, "/metrics"), REQUESTS, outlast_cache)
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
        times.append(await median_time(partial(request, bench, owner, f"/api/v1/tasks/{task.id}/runs"), REQUESTS))
    figure(f"history of {LARGE_RUNS} more runs, of 600 B each", f"{1000 * times[0]:.1f} ms")
    figure("the same, of 2 MiB each", f"{1000 * times[1]:.1f} ms, {times[1] / times[0]:.2f}x", "stays cheap")


async def report_idling(bench, tasks, seconds):
    """The share of a core between resyncs, plus one resync's CPU time spread over the pause that follows it."""

    async def spent_on(work):
        before, began = bench.cpu_seconds(), time.monotonic()
        await work
        return {name: total - before[name] for name, total in bench.cpu_seconds().items()}, time.monotonic() - began

    async def resync():
        done = RESYNC | {"at": {"$gte": now()}}
        await bench.put_off_resyncs(-timedelta(days=1))
        await until(lambda: bench.database.autonomous_housekeeping.find_one(done), "a resync")

    resting, rested = await spent_on(asyncio.sleep(seconds))
    resyncing, resynced = await spent_on(resync())
    await bench.put_off_resyncs()
    pause = (RESYNC_PAUSE_PER_TASK * tasks).total_seconds()
    shares = {name: (resting[name] / rested * pause + resyncing[name]) / (pause + resynced) for name in resting}
    for name, share in shares.items():
        figure(f"idle CPU, {name}", f"{share:.1%} of a core")
    ours = sum(shares[name] for name in bench.service)
    figure("idle CPU, API and worker", f"{ours:.1%} of a core", f"under {TARGET_IDLE:.0%}", ours < TARGET_IDLE)
