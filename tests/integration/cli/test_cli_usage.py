"""`autonomous usage`, and cost caps from the command line."""

import asyncio

from tests.integration.cli.test_cli import CREATE, cli, front  # noqa: F401
from tests.support.usage import has_spent


async def test_usage_is_listed_with_its_total(cli, owner):  # noqa: F811
    review, local = await owner.create(name="Review"), await owner.create(name="Local")
    await has_spent(review, 1.5)
    await has_spent(local, None, agent="local")
    by_task, by_agent, nothing, misspelt, capped = await asyncio.gather(
        cli("usage"),
        cli("usage", "--by", "agent", "--task", "Review"),
        cli("usage", "--until", "2020-01-31"),
        cli("usage", "--since", "yesterday", exits=2),
        cli(*CREATE, "--max-cost-per-day", "2.5", exits=2),
    )
    rows = [" ".join(line.split()) for line in by_task.out.splitlines()]
    assert rows[1:3] == [f"{review.id} Review 1 1,000 0 100 $1.50", f"{local.id} Local 1 1,000 0 100 not known"]
    assert rows[-1].endswith("2,000 tokens in, 200 out, cost at least $1.50")
    assert by_agent.out.splitlines()[1].split() == ["priced", "1", "1,000", "0", "100", "$1.50"]
    assert "No calls to models from 2020-01-02 to 2020-01-31" in nothing.err
    assert "since" in misspelt.err
    assert "reports no usage" in capped.err
