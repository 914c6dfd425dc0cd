"""The groups that each account was last seen with. A run has no token of its owner's, so workers go by this."""

import time
from collections.abc import Callable, Collection
from datetime import timedelta

from app.kit.clock import now
from app.kit.identity.access import GROUP, is_among
from app.kit.identity.caller import Caller
from app.kit.identity.service_accounts import is_service_account, service_accounts
from app.kit.settings import Settings
from app.kit.storage.mongo import Database, expire

RENEW_SECONDS = 300.0


class Memberships:
    def __init__(self, database: Database, settings: Settings, clock: Callable[[], float] = time.monotonic) -> None:
        self._records = database.collection("autonomous_memberships")
        self._ttl = timedelta(days=settings.oidc_membership_ttl_days)
        self._service_accounts = service_accounts(settings)
        self._clock = clock
        self._written: dict[str, frozenset[str]] = {}  # by this process, since `_since`
        self._since = clock()

    async def prepare(self) -> None:
        await expire(self._records, "seen_at", int(self._ttl.total_seconds()))

    async def record(self, caller: Caller) -> None:
        """Writes when the caller's groups have changed, and otherwise once in `RENEW_SECONDS`."""
        if self._clock() - self._since >= RENEW_SECONDS:
            self._written, self._since = {}, self._clock()
        email = caller.email.lower()
        if self._written.get(email) != caller.groups and not is_service_account(email):
            fields = {"groups": sorted(caller.groups), "seen_at": now()}
            await self._records.update_one({"_id": email}, {"$set": fields}, upsert=True)
            self._written[email] = caller.groups

    async def groups_of(self, email: str | None) -> frozenset[str]:
        """Empty for an account that has not been seen in time. It costs a query, so ask only if a group is named."""
        email = (email or "").lower()
        if is_service_account(email):  # its groups are in the settings, so they never expire
            return frozenset(account.groups if (account := self._service_accounts.get(email)) else ())
        record = await self._records.find_one({"_id": email, "seen_at": {"$gt": now() - self._ttl}})
        return frozenset(record["groups"] if record else ())

    async def is_among(self, email: str | None, principals: Collection[str]) -> bool:
        """Each is an email or `group:NAME`."""
        groups = await self.groups_of(email) if any(each.startswith(GROUP) for each in principals) else frozenset()
        return is_among(Caller(email or "", None, False, groups), principals)

    async def members_of(self, group: str, most: int) -> list[str]:
        """The emails of those who were seen last."""
        found = self._records.find({"groups": group, "seen_at": {"$gt": now() - self._ttl}}, ["_id"])
        return [record["_id"] async for record in found.sort("seen_at", -1).limit(most)]
