"""The manual's table of who may do what is the policy's."""

import re
from dataclasses import replace

import pytest

from app.kit.identity.access import Ownership, Permission, allows
from app.kit.identity.caller import Caller
from tests.support.paths import ROOT

TASK = Ownership("Owner@example.com", "sre", approvers=["group:on-call"])
COLUMNS = (
    Caller("owner@example.com", "owner", is_admin=False),
    Caller("member@example.com", "member", is_admin=False, groups=frozenset({"sre"})),
    Caller("approver@example.com", "approver", is_admin=False, groups=frozenset({"on-call"})),
    Caller("admin@example.com", "admin", is_admin=True),
)


def cell(caller, permission):
    variants = {
        "yes": (caller, TASK),
        "with `team_may_instruct`": (caller, replace(TASK, team_may_instruct=True)),
        "while a member": (
            replace(caller, groups=caller.groups | {"sre"}) if caller.owns(TASK.owner_id) else caller,
            TASK,
        ),
        "without a team": (caller, replace(TASK, team=None)),
    }
    return next((words for words, (who, task) in variants.items() if allows(who, permission, task)), "no")


def test_the_manual_has_the_policys_table():
    rows = re.findall(r"^\| `(\w+)` \| [^|]+ \| (.+) \|$", (ROOT / "docs/reference/teams.md").read_text(), re.M)
    assert dict(rows) == {each: " | ".join(cell(caller, each) for caller in COLUMNS) for each in Permission}


@pytest.mark.parametrize("permission", Permission)
def test_a_name_that_only_resembles_a_group_gives_nothing(permission):
    lookalike = Caller("group:on-call", "other", is_admin=False, groups=frozenset({"SRE", "group:sre", "On-call"}))
    assert not allows(lookalike, permission, replace(TASK, team_may_instruct=True))
