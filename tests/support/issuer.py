"""An OpenID Connect issuer, at the wire: discovery, a key set, the code flow, and tokens signed with its key.

async with StandInIssuer().serving() as issuer:
    headers = {"Authorization": f"Bearer {issuer.token(email='owner@example.com')}"}
"""

import base64
import hashlib
import time
import uuid
from contextlib import asynccontextmanager
from urllib.parse import parse_qsl, urlencode

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse, RedirectResponse

from tests.support.serving import serve


class StandInIssuer:
    def __init__(self, audience="autonomous-agents"):
        self.audience = audience
        self.url = None  # the issuer's name, known once it is served
        self.down = False  # answer 503 to everything
        self.lookups = 0  # requests for the discovery document, answered or not
        self.clients = {audience: None}  # the secret of each, if it has one
        self.client_method = "client_secret_basic"  # the one way in which it takes a secret
        self.person = {}  # the claims of whoever signs in next
        self.accounts = {}  # claims by email, which replace those of a sign-in at its next refresh. None: it is gone
        self.refresh_tokens = {}  # those that are still unused; each works once
        self.refreshes = 0
        self._codes = {}
        self.rotate()

        self.app = FastAPI()
        self.app.get("/.well-known/openid-configuration")(self._discovery)
        self.app.get("/keys")(self._key_set)
        self.app.get("/authorize")(self._authorize)
        self.app.post("/token")(self._redeem)

    @asynccontextmanager
    async def serving(self):
        async with serve(self.app) as self.url:
            yield self

    def rotate(self):
        """Sign with a new key, and publish only that one."""
        self.key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
        self.key_id = str(uuid.uuid4())
        public = jwt.algorithms.RSAAlgorithm.to_jwk(self.key.public_key(), as_dict=True)
        self.published = [{**public, "kid": self.key_id, "use": "sig", "alg": "RS256"}]

    def claims(self, **claims):
        """Valid claims, changed by `claims`. One that is given as None is left out."""
        usual = {
            "iss": self.url,
            "aud": self.audience,
            "exp": int(time.time()) + 3600,
            "sub": "owner-subject",
            "email": "owner@example.com",
        }
        return {name: value for name, value in (usual | claims).items() if value is not None}

    def token(self, **claims):
        return jwt.encode(self.claims(**claims), self.key, "RS256", headers={"kid": self.key_id})

    async def _discovery(self):
        self.lookups += 1
        paths = {"jwks_uri": "keys", "authorization_endpoint": "authorize", "token_endpoint": "token"}
        endpoints = {name: f"{self.url.rstrip('/')}/{path}" for name, path in paths.items()}
        methods = {"token_endpoint_auth_methods_supported": [self.client_method]}
        return self._unless_down({"issuer": self.url} | endpoints | methods)

    async def _authorize(self, request: Request):
        asked = dict(request.query_params)
        well_formed = (asked["response_type"], asked["code_challenge_method"]) == ("code", "S256")
        if not (well_formed and asked["client_id"] in self.clients and "openid" in asked["scope"].split()):
            raise HTTPException(400, "invalid_request")
        code = str(uuid.uuid4())
        self._codes[code] = asked, self.person
        return RedirectResponse(f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}")

    async def _redeem(self, request: Request):
        form = dict(parse_qsl((await request.body()).decode()))
        self._unless_down(None)
        if not (grant := (self._by_refresh_token if form["grant_type"] == "refresh_token" else self._by_code)(form)):
            return JSONResponse({"error": "invalid_grant"}, 400)
        asked, person = grant
        client = asked["client_id"]
        basic = "Basic " + base64.b64encode(f"{client}:{self.clients[client]}".encode()).decode()
        proved = {
            "client_secret_basic": request.headers.get("authorization") == basic,
            "client_secret_post": form.get("client_secret") == self.clients[client],
        }
        if self.clients[client] and not proved[self.client_method]:
            return JSONResponse({"error": "invalid_client", "error_description": "The secret is wrong."}, 401)
        if ("client_id" in form) == ("authorization" in request.headers):  # as Okta, which wants it named just once
            raise HTTPException(400, "invalid_request")
        id_token = self.token(**{"aud": client, "nonce": asked["nonce"]} | person)
        self.refresh_tokens[refresh_token := str(uuid.uuid4())] = grant
        return {"token_type": "Bearer", "access_token": "opaque", "id_token": id_token, "refresh_token": refresh_token}

    def _by_code(self, form):
        if form["grant_type"] != "authorization_code" or form["code"] not in self._codes:
            return None
        asked, _ = grant = self._codes.pop(form["code"])
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        proved = (challenge.decode(), form["redirect_uri"]) == (asked["code_challenge"], asked["redirect_uri"])
        return grant if proved else None

    def _by_refresh_token(self, form):
        self.refreshes += 1
        if form["refresh_token"] not in self.refresh_tokens:
            return None
        asked, person = self.refresh_tokens.pop(form["refresh_token"])
        changes = self.accounts.get(self.claims(**person)["email"], {})
        return None if changes is None else (asked, person | changes)

    async def _key_set(self):
        return self._unless_down({"keys": self.published})

    def _unless_down(self, document):
        if self.down:
            raise HTTPException(503)
        return document


def issuer_fixture(scope):
    @pytest.fixture(scope=scope)
    async def issuer():
        async with StandInIssuer().serving() as running:
            yield running

    return issuer
