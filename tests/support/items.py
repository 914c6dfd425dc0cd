from tests.support.users import GITHUB


async def start_over(owner, items, step, *later, replies=(), **fields):
    """A task and a run of it, whose first step is done for each of `items`."""
    playbook = await owner.publish(step | {"for_each": "payload.items"}, *later)
    task = await owner.create(GITHUB, *replies, playbook=playbook, **fields)
    return task, await task.accept({"items": items})


async def items_of(owner, run_id, **filters):
    return await owner.get(f"/runs/{run_id}/steps/0/items", limit=100, **filters)


async def counts_of(owner, run_id):
    return (await owner.get(f"/runs/{run_id}"))["steps"][0]["item_states"]
