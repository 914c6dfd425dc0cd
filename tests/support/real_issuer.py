"""npm's `oidc-provider`, for people in a browser or at a terminal, and for a machine. An account's id is its email.

async with real_issuer(folder, groups={"member@example.com": ["sre"]}, consoles=[root]) as issuer:
    settings = issuer.settings(ci_groups=["sre"])
    await issuer.login(Terminal(folder, AUTONOMOUS_URL=root), "member@example.com")
    ci = Terminal(folder, AUTONOMOUS_URL=root, **issuer.ci_environment)
"""

import json
import re
from contextlib import asynccontextmanager
from dataclasses import dataclass

import httpx

from app.dev.processes import Process
from app.kit.ports import free_port
from tests.support.paths import ROOT
from tests.support.terminal import Result

AUDIENCE = "agents"
CI_SECRET = "the-secret-of-ci"
CI_EMAIL = "ci@service-account.invalid"


def node(script, folder, **options):
    command = ["node", ROOT / "tests" / "support" / f"{script}.mjs", json.dumps(options)]
    return Process(script, command, log=folder / f"{script}.log", port=options["port"])


@dataclass
class RealIssuer:
    url: str

    def settings(self, ci_groups=(), **other_accounts):
        ci = {"issuer": self.url, "claims": {"client_id": "ci"}, "groups": list(ci_groups)}
        return {
            "OIDC_ISSUER": self.url,
            "OIDC_AUDIENCE": AUDIENCE,
            "OIDC_ELIGIBLE_DOMAINS": "example.com",
            "OIDC_SERVICE_ACCOUNTS": json.dumps({"ci": ci} | other_accounts),
        }

    @property
    def ci_environment(self):
        return {"AUTONOMOUS_ISSUER": self.url, "AUTONOMOUS_CLIENT_ID": "ci", "AUTONOMOUS_CLIENT_SECRET": CI_SECRET}

    async def login(self, terminal, email, *, exits=0, **answers):
        """Runs `autonomous login`, and confirms its code as that person."""
        process = await terminal.start("login")
        asked = (await process.stderr.readline()).decode()
        assert asked.startswith("Open "), asked
        async with httpx.AsyncClient(follow_redirects=True, trust_env=False) as browser:
            page = await browser.get(asked.split()[1])
            while "/interaction/" not in page.url.path:  # the code is sent, and then confirmed
                fields = dict(re.findall(r'name="(\w+)" value="([^"]*)"', page.raise_for_status().text))
                page = await browser.post(f"{self.url}/device", data=fields)
            await browser.post(page.url, data={"email": email} | answers)
        out, err = await process.communicate()
        result = Result(process.returncode, out.decode(), err.decode())
        assert result.code == exits, result
        return result


@asynccontextmanager
async def real_issuer(folder, groups, consoles=()):
    """`consoles` are the addresses, without `/console`, at which people sign in with a browser."""
    grants = ["refresh_token", "urn:ietf:params:oauth:grant-type:device_code", *["authorization_code"][: len(consoles)]]
    people = {
        "client_id": AUDIENCE,
        "token_endpoint_auth_method": "none",
        "grant_types": grants,
        "response_types": ["code"] if consoles else [],
        "redirect_uris": [f"{root}/console/callback" for root in consoles],
    }
    ci = {"client_id": "ci", "client_secret": CI_SECRET, "grant_types": ["client_credentials"], "response_types": []}
    port = free_port()
    async with node("oidc_provider", folder, port=port, clients=[people, ci], audience=AUDIENCE, groups=groups):
        yield RealIssuer(f"http://127.0.0.1:{port}")
