"""A replica that is full of followers."""

import asyncio
import resource
from contextlib import AsyncExitStack

import httpx

from app.runs.live.feeds import MOST_FOLLOWERS, MOST_FOLLOWERS_PER_CALLER
from tests.support.agent import held
from tests.support.deployment import DEFAULT_RECONCILER, deploy
from tests.support.relay import MongoRelay
from tests.support.users import GITHUB, MANUAL


async def next_text(lines):
    while await anext(lines) != "event: text":
        pass


async def test_followers_share_one_reader_are_capped_and_keep_out_no_delivery(servers, tmp_path):
    files, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(files, 2 * MOST_FOLLOWERS), most_files))
    async with AsyncExitStack() as stack:
        relay = await stack.enter_async_context(MongoRelay(servers.mongodb_uri).serving())
        service = await stack.enter_async_context(deploy(servers, tmp_path, apis=0, **DEFAULT_RECONCILER))
        await service.add_api(MONGODB_URI=f"mongodb://{relay.address}")
        owner, more = service.user(), asyncio.Event()
        task, hook = await owner.create(MANUAL, held(more, held(asyncio.Event()))), await owner.create(GITHUB)
        run_id = await task.start()
        url, followers = owner.url(f"/runs/{run_id}/events"), []

        for _ in range(MOST_FOLLOWERS // MOST_FOLLOWERS_PER_CALLER):
            options = {"headers": service.user(admin=True).headers, "limits": httpx.Limits(), "trust_env": False}
            http = await stack.enter_async_context(httpx.AsyncClient(timeout=90, **options))
            for _ in range(MOST_FOLLOWERS_PER_CALLER):
                followers.append((await stack.enter_async_context(http.stream("GET", url))).aiter_lines())
        await asyncio.gather(*map(next_text, followers))

        refusal = await owner.request("GET", f"/runs/{run_id}/events")
        assert (refusal.status_code, "This replica has" in refusal.text) == (429, True)
        await owner.run_in(await hook.accept(), "success")

        relay.requests.clear()
        more.set()
        await asyncio.gather(*map(next_text, followers))
        assert 0 < sum(run_id.encode() in each for each in relay.requests) < MOST_FOLLOWERS
