"""Who may do what. `allows` alone decides, and docs/reference/teams.md has its table."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from app.kit.errors import Forbidden, NotFound
from app.kit.identity.caller import Caller

GROUP = "group:"
MOST_GROUPS_SHOWN = 20


class Permission(StrEnum):
    VIEW = "view"
    RUN = "run"  # start, stop or repeat what the owner has defined
    EDIT = "edit"
    DECIDE = "decide"
    INSTRUCT = "instruct"  # put words of one's own into a run, which acts as the owner
    TRANSFER = "transfer"  # move it to another team, or out of its own
    ADMINISTER = "administer"


@dataclass(frozen=True)
class Ownership:
    """All that the policy knows of a task, a playbook, a run or an approval."""

    owner_id: str | None = None
    team: str | None = None
    team_may_instruct: bool = False
    approvers: Collection[str] = ()

    @property
    def holder(self) -> str:
        """Whose it is, and so among whose keys its key is unique."""
        return GROUP + self.team if self.team else (self.owner_id or "").lower()


SERVICE = Ownership()  # what belongs to nobody


def allows(caller: Caller, permission: Permission, thing: Ownership) -> bool:
    owner, member, admin = caller.owns(thing.owner_id), thing.team in caller.groups, caller.is_admin
    match permission:
        case Permission.VIEW | Permission.RUN | Permission.EDIT:
            return owner or member or admin
        case Permission.DECIDE:
            return owner or member or admin or is_among(caller, thing.approvers)
        case Permission.INSTRUCT:
            # To name approvers is to ask for their answers. Without a team, an admin acts for the owner, as in CAIPE.
            invited = (member and thing.team_may_instruct) or is_among(caller, thing.approvers)
            return owner or invited or (admin and not thing.team)
        case Permission.TRANSFER:
            return (owner and (member or not thing.team)) or admin
        case Permission.ADMINISTER:
            return admin


def require(caller: Caller, permission: Permission, thing: Ownership, kind: str = "task") -> None:
    """What is a team's does not exist for those outside it."""
    if allows(caller, permission, thing):
        return
    if thing.team and not allows(caller, Permission.VIEW, thing):
        raise NotFound(f"There is no such {kind}.")
    if permission is Permission.ADMINISTER:
        raise Forbidden("Only an admin may do this.")
    if not allows(caller, Permission.VIEW, thing):
        raise Forbidden("This belongs to another owner.")
    if permission is Permission.TRANSFER:
        raise Forbidden(f"Only an admin, or {thing.owner_id} while in the team, may take the {kind} out of it.")
    raise Forbidden(
        f"Your words would run as the task's owner, {thing.owner_id}. "
        "Take the task over first, or have its owner set team_may_instruct."
    )


def require_member(caller: Caller, team: str | None) -> None:
    """For giving something to a team. The answer is the same whether or not the group exists."""
    if team and not allows(caller, Permission.EDIT, Ownership(team=team)):
        own = ", ".join(sorted(caller.groups)[:MOST_GROUPS_SHOWN]) + ", …" * (len(caller.groups) > MOST_GROUPS_SHOWN)
        hint = f"You are in: {own}." if own else "Your sign-in names no groups."
        raise Forbidden(f"team: you are not in the group {team!r}. {hint}")


def principals_of(caller: Caller) -> list[str]:
    """Each name by which a list of approvers can mean the caller."""
    return [caller.email.lower(), *(GROUP + group for group in caller.groups)]


def is_among(caller: Caller, principals: Collection[str]) -> bool:
    """Each is an email or `group:NAME`."""
    return any(
        each.removeprefix(GROUP) in caller.groups if each.startswith(GROUP) else caller.owns(each)
        for each in principals
    )


@dataclass(frozen=True)
class Scope:
    """What a list covers: all that is this owner's, and all that is these teams'. None stands for everything."""

    owner: str | None = None
    teams: frozenset[str] = frozenset()

    @classmethod
    def of(cls, thing: Ownership) -> Self:
        """Its owner's and its team's."""
        return cls(thing.owner_id or "", frozenset([thing.team] if thing.team else []))


def scope_of(caller: Caller, *, mine: bool = False, team: str | None = None) -> Scope | None:
    """`Permission.VIEW`, in the form that a query takes. With `mine`, an admin's is like anyone's."""
    if team:
        require_member(caller, team)
        return Scope(teams=frozenset([team]))
    return None if caller.is_admin and not mine else Scope(caller.email, caller.groups)


@dataclass(frozen=True)
class Visible:
    """A scope, for runs and whatever else names a task: all that is this owner's, and all that is of these tasks."""

    owner: str | None
    task_ids: frozenset[str] = frozenset()

    def covers(self, owner: str, task_id: str) -> bool:
        return task_id in self.task_ids or (self.owner is not None and owner.lower() == self.owner.lower())
