import json
from datetime import timedelta

from app.kit.clock import now
from app.kit.identity.caller import Caller
from app.kit.identity.memberships import RENEW_SECONDS, Memberships
from app.kit.settings import load_settings
from app.kit.storage.mongo import open_database


async def test_groups_are_written_only_when_they_change_or_are_due_and_then_expire(service, owner):
    accounts = {"ci": {"issuer": "https://issuer.example.com", "claims": {"azp": "ci"}, "groups": ["sre"]}}
    oidc = {"OIDC_ISSUER": "https://issuer.example.com", "OIDC_AUDIENCE": "agents"}
    settings = load_settings(service.env | oidc | {"OIDC_SERVICE_ACCOUNTS": json.dumps(accounts)})
    records, theirs, seconds = service.database.autonomous_memberships, {"_id": owner.email}, 0
    async with open_database(settings) as database:
        memberships = Memberships(database, settings, lambda: seconds)

        async def after_a_request_with(*groups):
            await memberships.record(Caller(owner.email.upper(), owner.subject, False, frozenset(groups)))
            return await memberships.groups_of(owner.email)

        assert await after_a_request_with("sre", "dba") == {"sre", "dba"}
        assert await after_a_request_with("sre") == {"sre"}
        await records.update_one(theirs, {"$set": {"seen_at": now() - timedelta(days=30)}})
        assert await after_a_request_with("sre") == set()  # it wrote nothing, and the record is too old
        seconds += RENEW_SECONDS
        assert await after_a_request_with("sre") == {"sre"}

        assert await memberships.groups_of("CI@service-account.invalid") == {"sre"}
        assert await memberships.groups_of("removed@service-account.invalid") == set()
