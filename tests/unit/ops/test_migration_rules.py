"""The checks' rules, on single documents."""

from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice

import pytest
from apscheduler.triggers.cron import CronTrigger

from app.agents.agents_file import AgentEntry
from app.cron.cron_timetable import cron_timetable
from app.definitions.tasks.documents import StoredTask
from app.definitions.tasks.schedule_policy import SchedulePolicy
from app.kit.secrets.keys import FileKeys, create_key_file
from app.kit.secrets.vault import Vault
from app.kit.settings import Settings
from app.ops.migration.caipe_0_6 import Caipe06Rules
from app.ops.migration.check import check_task
from app.ops.migration.rollback import RollbackRules
from app.ops.migration.switch import SwitchRules
from tests.support.caipe import ABSENT, cron, interval, task, webhook

START = datetime(2027, 1, 1, 0, 0, 1, tzinfo=UTC)
NAMED = {"llama": AgentEntry.model_validate({"protocol": "openai", "url": "http://127.0.0.1/v1", "allow": "everyone"})}


def settings(**given):
    return Settings.model_validate({"mongodb_uri": "mongodb://127.0.0.1", "mongodb_database": "caipe"} | given)


def switch(named=None, **given):
    return SwitchRules(settings(**given), ["github"], SchedulePolicy.of(settings(**given)), named or {})


async def codes(rules, document, keys=None):
    return [(each.code, each.severity) for each in await check_task(StoredTask(document), rules, Vault(keys, 60))]


def caipe_fires_alike(expression):
    try:
        trigger = CronTrigger.from_crontab(expression, UTC)
    except ValueError:
        return False
    ours = list(islice(cron_timetable(expression, "UTC").after(START), 40))
    return [trigger.get_next_fire_time(None, at.replace(second=1)) for at in [START, *ours[:-1]]] == ours


@pytest.mark.parametrize(
    "expression",
    [
        *("0 9 * * *", "*/30 */2 * * MON-FRI", "0 9 1,15 jan-jun *", "0 9 */2 * fri", "0 9 * * 0-6", "5/20 9 * * *"),
        *("0 9 * * 1-5", "0 9 * * 7", "0 9 13 * fri", "0 9 * * fri#3", "0 9 * * sun-thu", "0 9 1 jan-dec/3 *"),
        *("0 9 L * *", "@daily", "0 0 9 ? * 2", "0 22-2 * * *", "0 */24 * * *", "*/60 * * * *", "0 1-2/5 * * *"),
        *("0 9 * * 1-fri/2", "0 9 1 1-dec/3 *", "/5 9 * * *"),
    ],
)
async def test_a_cron_passes_the_rollback_check_only_if_apscheduler_fires_it_alike(expression):
    findings = await codes(RollbackRules(settings()), task("ours", cron(expression), revision=1))
    assert (findings == []) is caipe_fires_alike(expression)


async def test_an_envelope_from_a_key_file_bars_the_way_back_even_when_its_task_is_disabled(tmp_path):
    create_key_file(tmp_path / "key")
    keys = FileKeys(tmp_path / "key")
    sealed = task("ours", webhook(secret_envelope=await Vault(keys, 60).seal("ours", "secret")), enabled=False)
    assert await codes(switch(), sealed, keys) == []
    assert await codes(RollbackRules(settings()), sealed, keys) == [("foreign_envelope", "error")]


async def test_the_shared_secret_stands_in_for_a_missing_one():
    bare = task("bare", webhook())
    assert await codes(switch(), bare) == await codes(RollbackRules(settings()), bare) == [("no_secret", "error")]
    assert await codes(switch(webhook_secret="shared"), bare) == []
    assert await codes(RollbackRules(settings(webhook_secret="shared")), bare) == []


async def test_without_token_exchange_an_ownerless_task_is_only_a_warning():
    orphan = task("orphan", interval(hours=1), owner_id=ABSENT, owner_sub=ABSENT)
    assert await codes(switch(), orphan) == [("no_owner", "warning")]


@pytest.mark.parametrize("expression", ["0 9 * * 7", "0 */24 * * *", "*/60 * * * *"])
async def test_a_cron_that_only_this_service_can_read_is_pointed_out_before_it_starts(expression):
    assert await codes(switch(), task("dormant", cron(expression))) == [("starts_firing", "warning")]


async def test_only_a_task_without_a_playbook_needs_an_agent():
    agentless = task("agentless", interval(hours=1), dynamic_agent_id=ABSENT)
    assert await codes(switch(), agentless) == [("no_agent", "error")]
    assert await codes(switch(), agentless | {"playbook": {"id": "triage"}, "revision": 1}) == []


async def test_a_schedule_whose_last_time_has_passed_is_pointed_out():
    assert await codes(switch(), task("over", cron("0 0 9 1 1 ? 2020"), revision=1)) == [("schedule_ended", "warning")]


def test_settings_that_stop_every_task_are_reported():
    found = switch(scheduling_enabled=False).of_service(open_runs=0)
    assert [each.code for each in found] == ["no_agents_url", "scheduling_off"]


async def test_an_agent_of_the_agents_file_bars_the_way_back_while_its_task_is_enabled():
    rules, named = RollbackRules(settings(), NAMED), task("ours", interval(hours=1), dynamic_agent_id="llama")
    assert await codes(rules, named) == [("named_agent", "error")]
    assert await codes(rules, named | {"enabled": False}) == await codes(rules, task("theirs", interval(hours=1))) == []


async def test_with_only_an_agents_file_only_the_tasks_of_other_agents_fail():
    assert list(switch(NAMED).of_service(open_runs=0)) == []
    assert await codes(switch(NAMED), task("ours", interval(hours=1), dynamic_agent_id="llama")) == []
    other = task("theirs", interval(hours=1))
    assert await codes(switch(NAMED), other) == [("no_agents_url", "error")]
    assert await codes(switch(NAMED, dynamic_agents_url="http://127.0.0.1"), other) == []


async def test_an_agent_that_takes_no_owners_token_needs_no_subject():
    exchange = {f"dynamic_agents_oauth2_{part}": "http://x" for part in ("token_url", "client_id", "client_secret")}
    rules = switch(NAMED, dynamic_agents_url="http://127.0.0.1", **exchange)
    unknown = task("old", interval(hours=1), owner_sub=ABSENT)
    assert await codes(rules, unknown) == [("no_owner_sub", "error")]
    assert await codes(rules, unknown | {"dynamic_agent_id": "llama"}) == []


@pytest.mark.parametrize(("certain", "severity"), [(True, "error"), (False, "warning")])
async def test_what_only_caipe_0_6_would_ignore_bars_the_way_back_to_it(certain, severity):
    shared = settings(webhook_secret="shared")
    later, old = RollbackRules(shared), RollbackRules(shared, old=Caipe06Rules(shared, certain))
    zoned = task("zoned", cron("0 9 * * *", "Asia/Tokyo"))
    filtered = task("filtered", webhook(filter={"event": "issues", "actions": ["opened"]}))
    assert await codes(later, zoned) == await codes(later, filtered) == []
    assert await codes(old, zoned) == [("utc_only", severity)]
    assert await codes(old, filtered) == [("no_filter", severity)]
    assert (await codes(old, task("generic", webhook(provider="generic_hmac"))) == []) is certain


@pytest.mark.parametrize(
    ("document", "found"),
    [
        (task("plain", cron("0 9 * * *", ABSENT), timeout_seconds=None), []),
        (task("usual", interval(hours=1), timeout_seconds=300.0), []),
        (task("patient", interval(hours=1), timeout_seconds=900.5), ["silence_limit"]),
        (task("zoned", cron("0 9 * * *", "Asia/Tokyo")), ["utc_only"]),
        (task("by-hand", {"type": "manual"}, revision=1), ["old_form"]),
    ],
)
async def test_the_switch_from_caipe_0_6_says_what_changes_for_a_task(document, found):
    rules = replace(switch(), old=Caipe06Rules(settings(), certain=True))
    assert await codes(rules, document) == [(code, "warning") for code in found]
